<?php
[$first, $second] = array_map(
    fn($url) => new SoapClient("$url?wsdl", [
        'login' => 'any',
        'password' => getenv('GRIDCONTAINER_TOKEN'),
        'cache_wsdl' => WSDL_CACHE_NONE,
        'features' => SOAP_WAIT_ONE_WAY_CALLS, // Or GetMessages could overtake Notify.
    ]),
    [$argv[1], $argv[2]]
);
$simple = 'http://docs.oasis-open.org/wsn/t-1/TopicExpression/Simple';
$ogsi = 'xmlns="http://www.gridforum.org/namespaces/2003/03/OGSI"';

$first->Subscribe([
    'ConsumerReference' => ['Address' => $argv[3]],
    'Filter' => ['any' => "<TopicExpression xmlns='http://docs.oasis-open.org/wsn/b-2' Dialect='$simple'>"
        . 'wsrf-rl:ResourceTermination</TopicExpression>'],
]);
$first->subscribeToServiceData([
    'subscriptionExpression' => ['any' => "<subscribeByServiceDataNames $ogsi xmlns:gc='urn:gridcontainer:core:1'>"
        . '<name>gc:messageCount</name></subscribeByServiceDataNames>'],
    'sink' => ['handle' => [$argv[3]]],
    'expirationTime' => 'infinity',
]);

$first->Notify(['NotificationMessage' => [[
    'Topic' => ['_' => 'wsrf-rl:ResourceTermination', 'Dialect' => $simple],
    'Message' => ['any' => "<handle $ogsi>urn:payload</handle>"],
]]]);
echo $first->GetMessages([])->NotificationMessage->Topic->_, "\n";

$first->destroy([]);
$second->DestroyResource([]);
foreach ([fn() => $first->DestroyResource([]), fn() => $second->destroy([])] as $call) {
    try {
        $call();
    } catch (SoapFault $fault) {
        echo array_key_first(get_object_vars($fault->detail)), "\n";
    }
}
