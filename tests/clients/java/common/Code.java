/** Response codes, as numbers: the two client releases keep their names in different packages. */
final class Code {
    static final int ERROR = 1;
    static final int ILLEGAL_MESSAGE = 13;
    static final int NO_PERMISSION = 16;
    static final int NO_TOPIC = 17;
    static final int BAD_EXPRESSION = 23;
    static final int NO_GROUP = 26;
    /** The client's own, for a query that finds nothing. */
    static final int NO_MESSAGE = 208;
    /** The client's own, for a topic with no queue to send to. */
    static final int NO_ROUTE = 10005;

    private Code() {}
}
