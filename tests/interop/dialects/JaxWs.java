import gridcontainer.core._1.*;
import javax.xml.namespace.QName;
import javax.xml.ws.BindingProvider;
import javax.xml.ws.wsaddressing.W3CEndpointReferenceBuilder;
import org.gridforum.namespaces._2003._03.ogsi.*;
import org.oasis_open.docs.wsn.b_2.*;

public class JaxWs {
    static PullPointPortType port(String url) {
        var port = new PullPointService().getPullPointSoap();
        var context = ((BindingProvider) port).getRequestContext();
        context.put(BindingProvider.ENDPOINT_ADDRESS_PROPERTY, url);
        context.put(BindingProvider.USERNAME_PROPERTY, "any");
        context.put(BindingProvider.PASSWORD_PROPERTY, System.getenv("GRIDCONTAINER_TOKEN"));
        return port;
    }

    public static void main(String[] urls) throws Exception {
        PullPointPortType first = port(urls[0]), second = port(urls[1]);
        var wsn = new org.oasis_open.docs.wsn.b_2.ObjectFactory();
        var ogsi = new org.gridforum.namespaces._2003._03.ogsi.ObjectFactory();

        var topic = new TopicExpressionType();
        topic.setDialect("http://docs.oasis-open.org/wsn/t-1/TopicExpression/Simple");
        topic.setValue("wsrf-rl:ResourceTermination");
        var modern = new SubscribeType();
        modern.setConsumerReference(new W3CEndpointReferenceBuilder().address(urls[2]).build());
        modern.setFilter(new FilterType());
        modern.getFilter().getAny().add(wsn.createTopicExpression(topic));
        first.subscribe(modern);

        var names = new SubscribeByNameType();
        names.getName().add(new QName("urn:gridcontainer:core:1", "messageCount"));
        var classic = ogsi.createSubscribe();
        classic.setSubscriptionExpression(new ExtensibilityType());
        classic.getSubscriptionExpression().setAny(ogsi.createSubscribeByServiceDataNames(names));
        classic.setSink(new LocatorType());
        classic.getSink().getHandle().add(urls[2]);
        classic.setExpirationTime("infinity");
        first.subscribeToServiceData(classic);

        var message = new NotificationMessageHolderType();
        message.setTopic(topic);
        message.setMessage(new MessageType());
        message.getMessage().setAny(ogsi.createHandle("urn:payload"));
        var notify = new Notify();
        notify.getNotificationMessage().add(message);
        first.notify(notify);
        System.out.println(first.getMessages(new GetMessages()).getNotificationMessage().get(0).getTopic().getValue());

        first.destroy(new Destroy());
        second.destroyResource(new org.oasis_open.docs.wsrf.rl_2.Destroy());
        try {
            first.destroyResource(new org.oasis_open.docs.wsrf.rl_2.Destroy());
        } catch (WsrfResourceUnknownFaultMessage fault) {
            System.out.println(fault.getFaultInfo().getClass().getSimpleName());
        }
        try {
            second.destroy(new Destroy());
        } catch (FaultMessage fault) {
            System.out.println(fault.getFaultInfo().getClass().getSimpleName());
        }
    }
}
