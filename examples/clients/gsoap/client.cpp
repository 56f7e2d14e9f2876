// Submits a job, follows its events and prints its output, with stubs from gSOAP.
#include <iostream>
#include <set>
#include <unistd.h>

#include "SchedulerSoap.nsmap"
#include "soapSchedulerSoapProxy.h"

int main() {
    SchedulerSoapProxy scheduler(SOAP_C_UTFSTRING);
    // gSOAP forgets the credentials after each call.
    auto authorized = [&]() -> SchedulerSoapProxy& {
        scheduler.soap->userid = "any";
        scheduler.soap->passwd = getenv("GRIDCONTAINER_TOKEN");
        return scheduler;
    };
    auto fail = [&] { return scheduler.soap_stream_fault(std::cerr), 1; };

    std::string script = "#!/bin/sh\necho $(($1 * $2))\n";
    std::string text = "executable = multiply.sh\narguments = 6 7\noutput = product\nqueue";
    xsd__base64Binary data;
    data.__ptr = reinterpret_cast<unsigned char*>(script.data());
    data.__size = script.size();
    ns1__FileInfoType program;
    program.name = "multiply.sh";
    program.data = &data;
    _ns1__submit submit;
    submit.submitText = &text;
    submit.file = {&program};
    ns1__SubmittedType submitted;
    if (authorized().submit(&submit, submitted)) return fail();

    double seconds = 30;
    _ns1__GetEvents ask;
    ask.after = &submitted.sequence;
    ask.wait = &seconds;
    ask.jobId = submitted.jobId;
    const std::set<std::string> endings = {"Terminated", "Aborted", "Held", "Gap"};
    for (int failures = 0, ended = 0; !ended;) {
        ns1__JobEventsType reply;
        if (authorized().GetEvents(&ask, reply)) {  // Asking again from the same number loses nothing.
            if (++failures > 60) return fail();
            sleep(1);
            continue;
        }
        for (auto* event : reply.event) {
            std::cout << event->jobId << " " << event->type << std::endl;
            ended |= endings.count(event->type);
        }
        *ask.after = reply.sequence;
        failures = 0;
    }

    _ns1__waitForJob wait;
    _ns1__readJobFile read;
    wait.jobId = read.jobId = submitted.jobId[0];
    read.name = "product";
    ns1__JobStateType state;
    ns1__ChunkType chunk;
    if (authorized().waitForJob(&wait, state) || authorized().readJobFile(&read, chunk)) return fail();
    std::cout << soap_ns1__JobStateNameType2s(scheduler.soap, state.state) << "\n";
    std::cout.write(reinterpret_cast<char*>(chunk.data.__ptr), chunk.data.__size);
}
