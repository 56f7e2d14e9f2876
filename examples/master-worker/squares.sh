#!/bin/sh
# A master and its workers in one shell script. Each worker squares one number.
if [ -n "$_CONDOR_WORKER_CLASS" ]; then
    set -- $(condor_workers receive)
    exec condor_workers send master $(($4 * $4))
fi

condor_workers request 3 > /dev/null
last=0 next=1 answers=0 sum=0
while [ $answers -lt 3 ]; do
    set -- $(condor_workers receive $last)
    last=$1
    case $2 in
        Joined) condor_workers send "$3" $next; next=$((next + 1)) ;;
        Message) answers=$((answers + 1)) sum=$((sum + $4)) ;;
    esac
done
echo "the sum of the squares is $sum"
