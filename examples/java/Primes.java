import java.nio.file.Files;
import java.nio.file.Paths;
import java.util.stream.IntStream;

/** Counts the primes in one block of numbers, and writes the largest to a file. */
public class Primes {
    public static void main(String[] arguments) throws Exception {
        int block = Integer.parseInt(arguments[0]);
        int size = Integer.getInteger("block.size");
        int[] primes = IntStream.range(block * size, (block + 1) * size).filter(Primes::isPrime).toArray();
        System.out.println(primes.length + " primes in block " + block);
        Files.write(Paths.get("largest." + block), (primes[primes.length - 1] + "\n").getBytes());
    }

    static boolean isPrime(int number) {
        for (int divisor = 2; divisor * divisor <= number; divisor++) {
            if (number % divisor == 0) {
                return false;
            }
        }
        return number > 1;
    }
}
