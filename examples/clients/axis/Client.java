import _1.condor.gridcontainer.*;
import java.util.List;
import org.apache.axis.client.Stub;

/** Submits a job, follows its events and prints its output, with stubs from Axis 1.4 WSDL2Java. */
public class Client {
    public static void main(String[] arguments) throws Exception {
        SchedulerPortType scheduler = new SchedulerServiceLocator().getSchedulerSoap();
        ((Stub) scheduler).setUsername("any");
        ((Stub) scheduler).setPassword(System.getenv("GRIDCONTAINER_TOKEN"));

        var program = new FileInfoType();
        program.setName("multiply.sh");
        program.setData("#!/bin/sh\necho $(($1 * $2))\n".getBytes());
        var submit = new Submit();
        submit.setSubmitText("executable = multiply.sh\narguments = 6 7\noutput = product\nqueue");
        submit.setFile(new FileInfoType[] {program});
        var submitted = scheduler.submit(submit);
        String job = submitted.getJobId(0);

        var ask = new GetEvents();
        ask.setAfter(submitted.getSequence());
        ask.setWait(30.0);
        ask.setJobId(new String[] {job});
        boolean ended = false;
        for (int failures = 0; !ended; ) {
            try {
                var reply = scheduler.getEvents(ask);
                for (int i = 0; reply.getEvent() != null && i < reply.getEvent().length; i++) {
                    var event = reply.getEvent(i);
                    System.out.println(event.getJobId() + " " + event.getType());
                    ended |= List.of("Terminated", "Aborted", "Held", "Gap").contains(event.getType());
                }
                ask.setAfter(reply.getSequence());
                failures = 0;
            } catch (java.rmi.RemoteException error) { // Asking again from the same number loses nothing.
                if (++failures > 60) throw error;
                Thread.sleep(1000);
            }
        }

        System.out.println(scheduler.waitForJob(new WaitForJob(job, null)).getState());
        System.out.print(new String(scheduler.readJobFile(new ReadJobFile(job, "product", null, null)).getData()));
    }
}
