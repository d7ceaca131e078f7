import java.io.File;
import java.util.List;
import nextflow.config.control.ConfigParser;
import nextflow.script.control.ScriptParser;
import org.codehaus.groovy.control.SourceUnit;

/** Prints each file's name, and the number of errors that Nextflow's strict parser finds in it. */
class StrictParser {
    public static void main(String[] paths) {
        for (String path : paths) {
            File file = new File(path);
            SourceUnit source;
            if (path.endsWith(".nf")) {
                ScriptParser parser = new ScriptParser();
                source = parser.parse(file);
                parser.analyze();
            } else {
                ConfigParser parser = new ConfigParser();
                source = parser.parse(file);
                parser.analyze();
            }
            List<?> errors = source.getErrorCollector().getErrors();
            System.out.println(file.getName() + " " + (errors == null ? 0 : errors.size()));
        }
    }
}
