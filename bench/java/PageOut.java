import static java.lang.foreign.ValueLayout.ADDRESS;
import static java.lang.foreign.ValueLayout.JAVA_INT;
import static java.lang.foreign.ValueLayout.JAVA_LONG;

import java.lang.foreign.Arena;
import java.lang.foreign.FunctionDescriptor;
import java.lang.foreign.Linker;
import java.lang.foreign.MemorySegment;
import java.lang.invoke.MethodHandle;
import java.nio.file.Files;
import java.nio.file.Path;

/**
 * Takes from a process the pages that it has mapped of a directory's files, which the page cache
 * would otherwise keep. Its arguments are the process id and the directory. It needs CAP_SYS_NICE.
 */
public final class PageOut {
    private static final int MADV_PAGEOUT = 21;

    private PageOut() {}

    public static void main(String[] arguments) throws Throwable {
        MethodHandle open = function("pidfd_open", FunctionDescriptor.of(JAVA_INT, JAVA_INT, JAVA_INT));
        MethodHandle advise = function(
                "process_madvise", FunctionDescriptor.of(JAVA_LONG, JAVA_INT, ADDRESS, JAVA_LONG, JAVA_INT, JAVA_INT));
        int process = (int) open.invokeExact(Integer.parseInt(arguments[0]), 0);
        for (String mapping : Files.readAllLines(Path.of("/proc", arguments[0], "maps"))) {
            if (mapping.contains(" " + arguments[1] + "/")) {
                String[] ends = mapping.split("[- ]");
                long start = Long.parseLong(ends[0], 16);
                MemorySegment range = Arena.global().allocateFrom(JAVA_LONG, start, Long.parseLong(ends[1], 16) - start);
                if ((long) advise.invokeExact(process, range, 1L, MADV_PAGEOUT, 0) < 0) {
                    System.err.println("Cannot page out " + mapping);
                }
            }
        }
    }

    @SuppressWarnings("restricted")
    private static MethodHandle function(String name, FunctionDescriptor signature) {
        Linker linker = Linker.nativeLinker();
        return linker.downcallHandle(linker.defaultLookup().findOrThrow(name), signature);
    }
}
