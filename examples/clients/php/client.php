<?php
// Submits a job, follows its events and prints its output, with PHP's SoapClient.

$scheduler = new SoapClient(getenv('GRIDCONTAINER_URL') . '/services/Scheduler?wsdl', [
    'login' => 'any',
    'password' => getenv('GRIDCONTAINER_TOKEN'),
    'features' => SOAP_SINGLE_ELEMENT_ARRAYS,
    'cache_wsdl' => WSDL_CACHE_NONE,
]);

$submitted = $scheduler->submit([
    'submitText' => "executable = multiply.sh\narguments = 6 7\noutput = product\nqueue",
    'file' => [['name' => 'multiply.sh', 'data' => "#!/bin/sh\necho $(($1 * $2))\n"]],
]);
[$job, $after] = [$submitted->jobId[0], $submitted->sequence];

[$ended, $failures] = [false, 0];
while (!$ended) {
    try {
        $reply = $scheduler->GetEvents(['after' => $after, 'wait' => 30, 'jobId' => [$job]]);
    } catch (SoapFault $error) { // Asking again from the same number loses nothing.
        if (++$failures > 60) throw $error;
        sleep(1);
        continue;
    }
    foreach ($reply->event ?? [] as $event) {
        echo "$event->jobId $event->type\n";
        $ended = $ended || in_array($event->type, ['Terminated', 'Aborted', 'Held', 'Gap']);
    }
    [$after, $failures] = [$reply->sequence, 0];
}

echo $scheduler->waitForJob(['jobId' => $job])->state, "\n";
echo $scheduler->readJobFile(['jobId' => $job, 'name' => 'product'])->data;
