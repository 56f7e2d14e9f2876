#!/bin/sh
seq "$1" "$(($2 - 1))" | factor | awk 'NF == 2' | wc -l
