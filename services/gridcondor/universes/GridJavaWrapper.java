import java.io.FileOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.lang.reflect.Modifier;
import java.util.Arrays;
import java.util.jar.JarFile;
import java.util.jar.Manifest;

/**
 * Runs a job's main class, and records what the JVM's exit status cannot say: 1 is the same for an exception,
 * a missing class, System.exit(1) and a JVM that never started.
 *
 * <p>Arguments: REPORT EXECUTABLE [CLASS] [ARGUMENT...]. REPORT is made before any of the job's code runs. If
 * that code throws, the report gets the throwable's classes, from java.lang.Object down.
 *
 * <p>Workers may have no compiler, so the class file is kept beside this one. After a change:
 * javac --release 8 GridJavaWrapper.java
 */
public final class GridJavaWrapper {
    public static void main(String[] words) throws IOException {
        OutputStream report = new FileOutputStream(words[0]);
        Throwable thrown;
        try {
            run(words[1], Arrays.copyOfRange(words, 2, words.length));
            return; // The JVM waits for the job's other threads, as it would without us.
        } catch (InvocationTargetException wrapped) {
            thrown = wrapped.getCause();
        } catch (Throwable unstarted) {
            thrown = unstarted;
        }
        reserve = null;
        try {
            report.write(ancestry(thrown.getClass()).getBytes("UTF-8"));
            thrown.printStackTrace();
        } finally {
            System.exit(1);
        }
    }

    /** Given up so that there is room to report an OutOfMemoryError. */
    private static byte[] reserve = new byte[1 << 20];

    private static void run(String executable, String[] words) throws Exception {
        ClassLoader loader = ClassLoader.getSystemClassLoader();
        String name = words.length > 0 ? words[0] : null;
        boolean isClass = name != null && loader.getResource(name.replace('.', '/') + ".class") != null;
        String implied = isClass ? null : impliedClass(executable, name == null);
        String[] arguments = implied != null || name == null ? words : Arrays.copyOfRange(words, 1, words.length);
        if (implied == null && name == null) {
            throw new ClassNotFoundException("no main class is named in `arguments` or in the jar's manifest");
        }
        Method main = Class.forName(implied != null ? implied : name, true, loader).getMethod("main", String[].class);
        if (!Modifier.isStatic(main.getModifiers())) {
            throw new NoSuchMethodException(main + " is not static");
        }
        main.setAccessible(true); // Its class need not be public.
        main.invoke(null, (Object) arguments);
    }

    private static String impliedClass(String executable, boolean noArguments) throws IOException {
        if (executable.endsWith(".jar")) {
            try (JarFile jar = new JarFile(executable)) {
                Manifest manifest = jar.getManifest();
                return manifest == null ? null : manifest.getMainAttributes().getValue("Main-Class");
            }
        }
        boolean named = noArguments && executable.endsWith(".class");
        return named ? executable.substring(executable.lastIndexOf('/') + 1, executable.length() - 6) : null;
    }

    private static String ancestry(Class<?> type) {
        return (type.getSuperclass() == null ? "" : ancestry(type.getSuperclass()) + " ") + type.getName();
    }
}
