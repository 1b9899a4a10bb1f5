import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;

/**
 * Java Avro's verdicts. Each line of the file holds two schemas with a tab between them, and gets a line of two letters:
 * whether the first reads the second, and the second the first. A schema that does not parse gives "--".
 */
public class Oracle {
  public static void main(String[] arguments) throws Exception {
    StringBuilder verdicts = new StringBuilder();
    for (String line : Files.readAllLines(Path.of(arguments[0]))) {
      String[] texts = line.split("\t");
      try {
        Schema first = new Schema.Parser().parse(texts[0]);
        Schema second = new Schema.Parser().parse(texts[1]);
        verdicts.append(reads(first, second)).append(reads(second, first)).append('\n');
      } catch (RuntimeException refused) {
        verdicts.append("--\n");
      }
    }
    System.out.print(verdicts);
  }

  /** A registry takes an exception in the check for a refusal. */
  private static char reads(Schema reader, Schema writer) {
    try {
      var type = SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getType();
      return type == SchemaCompatibility.SchemaCompatibilityType.COMPATIBLE ? 'y' : 'n';
    } catch (RuntimeException thrown) {
      return 'n';
    }
  }
}
