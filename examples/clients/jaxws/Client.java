import gridcontainer.condor._1.*;
import java.util.List;
import javax.xml.ws.BindingProvider;

/** Submits a job, follows its events and prints its output, with stubs from JAX-WS wsimport. */
public class Client {
    public static void main(String[] arguments) throws Exception {
        SchedulerPortType scheduler = new SchedulerService().getSchedulerSoap();
        var context = ((BindingProvider) scheduler).getRequestContext();
        context.put(BindingProvider.USERNAME_PROPERTY, "any");
        context.put(BindingProvider.PASSWORD_PROPERTY, System.getenv("GRIDCONTAINER_TOKEN"));

        var program = new FileInfoType();
        program.setName("multiply.sh");
        program.setData("#!/bin/sh\necho $(($1 * $2))\n".getBytes());
        var submit = new Submit();
        submit.setSubmitText("executable = multiply.sh\narguments = 6 7\noutput = product\nqueue");
        submit.getFile().add(program);
        var submitted = scheduler.submit(submit);
        String job = submitted.getJobId().get(0);

        var ask = new GetEvents();
        ask.setAfter(submitted.getSequence());
        ask.setWait(30.0);
        ask.getJobId().add(job);
        boolean ended = false;
        for (int failures = 0; !ended; ) {
            try {
                var reply = scheduler.getEvents(ask);
                for (var event : reply.getEvent()) {
                    System.out.println(event.getJobId() + " " + event.getType());
                    ended |= List.of("Terminated", "Aborted", "Held", "Gap").contains(event.getType());
                }
                ask.setAfter(reply.getSequence());
                failures = 0;
            } catch (Exception error) { // Asking again from the same number loses nothing.
                if (++failures > 60) throw error;
                Thread.sleep(1000);
            }
        }

        var wait = new WaitForJob();
        wait.setJobId(job);
        System.out.println(scheduler.waitForJob(wait).getState().value());
        var read = new ReadJobFile();
        read.setJobId(job);
        read.setName("product");
        System.out.print(new String(scheduler.readJobFile(read).getData()));
    }
}
