import _1.core.gridcontainer.*;
import java.net.URL;
import javax.xml.namespace.QName;
import org.apache.axis.client.Stub;
import org.apache.axis.message.MessageElement;
import org.apache.axis.types.URI;
import org.gridforum.www.namespaces._2003._03.OGSI.*;
import org.oasis_open.docs.wsn.b_2.*;
import org.w3.www._2005._08.addressing.*;

public class Axis {
    static final String OGSI = "http://www.gridforum.org/namespaces/2003/03/OGSI";
    static final String WSN = "http://docs.oasis-open.org/wsn/b-2";

    static PullPointPortType port(String url) throws Exception {
        var port = new PullPointServiceLocator().getPullPointSoap(new URL(url));
        ((Stub) port).setUsername("any");
        ((Stub) port).setPassword(System.getenv("GRIDCONTAINER_TOKEN"));
        return port;
    }

    static MessageElement[] any(String namespace, String name, Object value) {
        return new MessageElement[] {new MessageElement(new QName(namespace, name), value)};
    }

    public static void main(String[] urls) throws Exception {
        PullPointPortType first = port(urls[0]), second = port(urls[1]);

        var topic = new TopicExpressionType("wsrf-rl:ResourceTermination");
        topic.setDialect(new URI("http://docs.oasis-open.org/wsn/t-1/TopicExpression/Simple"));
        var consumer = new EndpointReferenceType();
        consumer.setAddress(new URI(urls[2]));
        var modern = new SubscribeType();
        modern.setConsumerReference(consumer);
        modern.setFilter(new FilterType(any(WSN, "TopicExpression", topic)));
        first.subscribe(modern);

        var names = new SubscribeByNameType();
        names.setName(new QName[] {new QName("urn:gridcontainer:core:1", "messageCount")});
        first.subscribeToServiceData(new org.gridforum.www.namespaces._2003._03.OGSI.Subscribe(
            new ExtensibilityType(any(OGSI, "subscribeByServiceDataNames", names)),
            new LocatorType(new URI[] {new URI(urls[2])}, null, null),
            new ExtendedDateTimeType("infinity")));

        var payload = new MessageType(any(OGSI, "handle", "urn:payload"));
        var messages = new NotificationMessageHolderType[] {new NotificationMessageHolderType(null, topic, null, payload)};
        first.notify(new Notify(messages, null));
        do {  // Axis sends a one-way message from a thread of its own.
            messages = first.getMessages(new GetMessages());
        } while (messages == null || messages.length == 0);
        System.out.println(messages[0].getTopic().get_value());

        first.destroy(new Destroy());
        second.destroyResource(new org.oasis_open.docs.wsrf.rl_2.Destroy());
        try {
            first.destroyResource(new org.oasis_open.docs.wsrf.rl_2.Destroy());
        } catch (org.oasis_open.docs.wsrf.bf_2.BaseFaultType fault) {
            System.out.println(fault.getClass().getSimpleName());
        }
        try {
            second.destroy(new Destroy());
        } catch (FaultType fault) {
            System.out.println(fault.getClass().getSimpleName());
        }
    }
}
