// Submits a job, follows its events and prints its output, with the npm package `soap`.
import { setTimeout as sleep } from 'node:timers/promises';
import soap from 'soap';

const scheduler = await soap.createClientAsync(`${process.env.GRIDCONTAINER_URL}/services/Scheduler?wsdl`);
scheduler.setSecurity(new soap.BasicAuthSecurity('any', process.env.GRIDCONTAINER_TOKEN));

// Fields go out in the order written, which must be the schema's.
const [submitted] = await scheduler.submitAsync({
  submitText: 'executable = multiply.sh\narguments = 6 7\noutput = product\nqueue',
  file: [{ name: 'multiply.sh', data: btoa('#!/bin/sh\necho $(($1 * $2))\n') }],
});
const [jobId] = submitted.jobId;

for (let after = submitted.sequence, ended = false, failures = 0; !ended; ) {
  let reply;
  try {
    [reply] = await scheduler.GetEventsAsync({ after, wait: 30, jobId });
  } catch (error) { // Asking again from the same number loses nothing.
    if (++failures > 60) throw error;
    await sleep(1000);
    continue;
  }
  for (const event of reply.event ?? []) {
    console.log(event.jobId, event.type);
    ended ||= ['Terminated', 'Aborted', 'Held', 'Gap'].includes(event.type);
  }
  [after, failures] = [reply.sequence, 0];
}

const [{ state }] = await scheduler.waitForJobAsync({ jobId });
const [{ data }] = await scheduler.readJobFileAsync({ jobId, name: 'product' });
console.log(state);
process.stdout.write(Buffer.from(data, 'base64'));
