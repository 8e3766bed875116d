/* Requests, from several clients of a primary and one of its replica.
 *
 * The input is what the first client sends, up to a mark: `@@` and a letter, which `act` explains. Every reply has to
 * be RESP, and the replica has to end up with the primary's data. The nodes have no directory and no configuration
 * file, so they can write no file. */
#include "common/number.h"
#include "tests/fuzz/nodes.h"
#include "tests/sim/workload.h"

#define MARK "@@"

enum { CLIENT_COUNT = 4, REPLICA_CLIENT = CLIENT_COUNT - 1, SLOW_ACT_LIMIT = 4 };

typedef struct scene {
    cluster *cluster;
    caller *clients[CLIENT_COUNT]; /* NULL until they send something */
    int speaker, slow_acts;
} scene;

/* Returns false if the reply is not all there. */
static bool take_reply(slice *input) {
    if (!memchr(input->data, '\n', input->length)) return false;
    slice line = take_until(input, SLICE("\n"));
    ck_assert_msg(line.length >= 2 && memchr(line.data, '\r', line.length) == line.data + line.length - 1 &&
                      line.data[0] && strchr("+-:,(#_$=*~>%", line.data[0]),
                  "A reply has the line '%.*s'", SLICE_QUOTE(line));
    char type = line.data[0];
    if (strchr("+-,(#_", type)) return true;
    if (slice_starts_with(line, SLICE("$EOF:"))) { /* an export, after which the connection is closed */
        take_bytes(input, input->length);
        return true;
    }

    int64_t count;
    EXPECT(parse_integer((slice){line.data + 1, line.length - 2}, &count));
    if (type == ':' || count == -1) return true;
    EXPECT(count >= 0);
    if (type == '$' || type == '=') {
        take_bytes(input, (size_t)count);
        return input->length >= 2 && (EXPECT_SLICE(take_bytes(input, 2), SLICE("\r\n")), true);
    }
    for (int64_t left = type == '%' ? 2 * count : count; left; left--)
        if (!take_reply(input)) return false;
    return true;
}

static const transport_handler *far_handler(const caller *client) {
    return CONTAINER_OF(client->transport, wire_end, transport)->peer->transport.handler;
}

static void hang_up(scene *scene, int number) {
    caller *client = scene->clients[number];
    if (!client) return;
    bool has_become_link = far_handler(client) != far_handler(scene->cluster->machines[PRIMARY].caller);
    for (slice rest = buffer_slice(&client->input); rest.length && !has_become_link;)
        if (!take_reply(&rest)) {
            ck_assert_msg(client->has_ended, "A reply is cut short");
            break;
        }
    caller_destroy(client);
    scene->clients[number] = NULL;
}

static void send_bytes(scene *scene, slice bytes) {
    caller **client = &scene->clients[scene->speaker];
    if (!*client) *client = cluster_connect(scene->cluster, scene->speaker == REPLICA_CLIENT ? REPLICA(0) : PRIMARY);
    buffer_append(&(*client)->output, bytes);
    nodes_rest(scene->cluster);
}

/* Past the sizes at which values change their form. */
static const char enlarge[] =
    "EVAL \"local t = {} for i = 1, 600 do t[i] = i end redis.pcall('SETRANGE', 'a', 9000, 1) "
    "for key, name in pairs{b = 'RPUSH', c = 'SADD', d = 'ZADD', e = 'HSET'} do "
    "redis.pcall(name, key, unpack(t)) end\" 0\n";

static void act(scene *scene, uint8_t letter) {
    if (letter >= '0' && letter < '0' + CLIENT_COUNT) scene->speaker = letter - '0';
    if (letter == 'x') hang_up(scene, scene->speaker);
    if (letter == 'w') cluster_advance_ms(scene->cluster, 20);
    if (letter == 'W' && scene->slow_acts++ < SLOW_ACT_LIMIT) cluster_advance_ms(scene->cluster, 1100);
    if (letter == 'L' && scene->slow_acts++ < SLOW_ACT_LIMIT) send_bytes(scene, slice_of(enlarge));
    if (letter == 'r') cluster_reset(scene->cluster, PRIMARY, REPLICA(0));
    nodes_rest(scene->cluster);
}

void fuzz_try(slice input) {
    scene scene = {nodes_start(1)};
    nodes_fill(scene.cluster, PRIMARY);
    while (input.length) {
        send_bytes(&scene, take_until(&input, SLICE(MARK)));
        act(&scene, take_byte(&input));
    }
    for (int i = 0; i < CLIENT_COUNT; i++) hang_up(&scene, i);
    nodes_rest(scene.cluster);
    nodes_expect_agreement(scene.cluster, REPLICA(0), PRIMARY);
    nodes_stop(scene.cluster);
}

/* Changing bytes seldom arrives at a command with the right number of words, so half of the mutations write one. */

static const char marks[] = "@@0 @@1 @@2 @@3 @@x @@w @@W @@L @@r";
static const char values[] =
    "0 0 1 1 1 2 2 3 -1 -1 -2 10 64 600 9000 70000 0.5 -0 1e308 inf -inf nan x y \"\" * (1 [x (y - + "
    "2147483647 -2147483648 4294967296 9223372036854775807 -9223372036854775808 "
    "4611686018427387904 9223372036854775 1800000000020 i64 u63 i5 #3 e->x \"\\r\\n\"";
static const char keywords[] =
    "NX XX GT LT CH INCR GET SET INCRBY EX PX EXAT PXAT KEEPTTL PERSIST MATCH COUNT TYPE NOVALUES LEFT RIGHT BEFORE "
    "AFTER "
    "RANK MAXLEN MIN MAX SUM WEIGHTS AGGREGATE WITHSCORES WITHSCORE WITHVALUES BYSCORE BYLEX REV LIMIT BY ALPHA DESC "
    "STORE DB REPLACE ABSTTL IDLETIME FREQ AND OR XOR NOT BIT BYTE OVERFLOW WRAP SAT FAIL LEN IDX MINMATCHLEN "
    "IFEQ IFNE IFDEQ IFDNE BYINT BYFLOAT LBOUND UBOUND SATURATE ENX NOSCORES DIFF DIFF1 ANDOR ONE VERSION "
    "NOMKSTREAM MINID ~ = $ > 1-* 2-0 STREAMS GROUP BLOCK NOACK IDLE TIME RETRYCOUNT FORCE JUSTID LASTID MKSTREAM FULL "
    "ENTRIESREAD ENTRIESADDED MAXDELETEDID KEEPREF DELREF ACKED IDS 18446744073709551615-18446744073709551615 "
    "WITHMATCHLEN ASYNC ON OFF SKIP BCAST PREFIX OPTIN OPTOUT NOLOOP REDIRECT YES NO ID SKIPME WRITE ALL AUTH SETNAME";

static const char *const conversations[] = {
    "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$2\r\n\r\xff\r\n*2\r\n$3\r\nGET\r\n@@w$1\r\nk\r\n",
    "BLPOP l 0.01\n@@1BLMOVE l b LEFT RIGHT 0\n@@2BZPOPMIN z 0\n@@w@@0RPUSH l 1 2\nRENAME d z\n",
    "WATCH a t\nMULTI\nINCR a\nSPOP c\n@@1SET a 1\n@@0EXEC\n",
    "HELLO 3\nCLIENT TRACKING ON\nMGET a t\nSUBSCRIBE x\n@@1PUBLISH x y\nDEL a\n@@W",
    "HELLO 3\nCLIENT TRACKING ON BCAST PREFIX a\n@@1DEL a\n",
    "CONFIG SET notify-keyspace-events KEA\nPSUBSCRIBE *\n@@3SSUBSCRIBE x\n@@1SPUBLISH x y\nLPOP b 9\n@@W",
    "MONITOR\n@@1CONFIG SET slowlog-log-slower-than 0 latency-monitor-threshold 1\nSLOWLOG GET\nINFO all\n",
    "CONFIG SET maxmemory-policy allkeys-density maxmemory 60000\n@@L@@WSETRANGE x 30000 y\n",
    "CONFIG SET maxmemory-policy volatile-density maxmemory 60000\n@@LEXPIRE b 9\nMSETEX 2 x 1 y 2 EX 9\n@@W@@L",
    "SET x 12\nSET x 13 IFDEQ 7ecd2e572c949f74 GET\nINCREX x BYFLOAT 1 UBOUND 2 SATURATE PX 9 ENX\nDELEX x IFEQ 2\n",
    "CONFIG SET maxmemory-policy volatile-lfu active-expire sampled\n@@3GET t\n@@WGET t\n@@0WAIT 1 10\n",
    "@@LEVAL \"redis.call('FLUSHALL') while true do end\" 0\n",
    "EVAL \"redis.setresp(3) return {cjson.decode(ARGV[1]), redis.call('HGETALL', KEYS[1])}\" 1 e [1,{}]\n",
    "CLIENT PAUSE 10 WRITE\nSET x y\n@@1CLIENT LIST\nCLIENT UNBLOCK 4\n@@wCLIENT KILL TYPE normal\n",
    "CLIENT LIST ID 3 4 NOT-FLAGS N DB 0 IDLE 1 SKIPME no\n@@1CLIENT KILL NOT-ID 1 CAPA r NAME x MAXAGE 1 IP x\n",
    "@@3CLIENT CAPA redirect\nGET a\nREADONLY\n@@0CLIENT CAPA redirect\nWAITAOF 0 1 0\n@@1REPLICAOF 127.0.0.1 7001\n",
    "CONFIG SET commandlog-request-larger-than 0 commandlog-reply-larger-than 0\nCOMMANDLOG GET 2 large-reply\n",
    "MIGRATE 127.0.0.1 7000 \"\" 1 10 REPLACE AUTH2 default x KEYS a b\n@@1INCR a\n@@w",
    "MIGRATE ::1 7001 c 0 10 COPY\n@@w",
    "CONFIG SET repl-backlog-size 16384\n@@r@@LSETRANGE x 70000 y\n@@W",
    "@@L@@1REPLCONF capa eof rdb-only 1\nSYNC\n@@0LPOP b\nFLUSHALL\n@@w",
    "@@3REPLICAOF NO ONE\n@@0REPLICAOF 127.0.0.1 7001\n@@W",
    "ACL SETUSER x on >y +@all ~a &x\n@@1AUTH x y\nMULTI\nGET a\nGET b\n@@0ACL LOG\nACL DELUSER x\n@@1EXEC\n",
    "GEOADD d 180 85.05112878 x 1 2 y\nGEOSEARCH d FROMMEMBER x BYBOX 1e308 9000 km DESC COUNT 2 WITHCOORD WITHDIST\n",
    ("@@LGEOSEARCHSTORE x d BYPOLYGON 3 -180 -85 0 85 1 1 STOREDIST\nGEORADIUS d -180 -85 70000 mi COUNT 9 ANY STORE "
     "d\n"),
    ("FUNCTION LOAD \"#!lua name=x\\nredis.register_function('x', function(k, a) return redis.call(unpack(a)) end) "
     "redis.register_function{function_name = 'y', flags = {'no-writes'}, callback = function() while 1 do end end}\"\n"
     "FCALL x 0 DEL a\nFUNCTION LIST WITHCODE\n@@3FCALL_RO y 0\n@@0FUNCTION DUMP\nFUNCTION DELETE x\n"),
    ("XREADGROUP GROUP x y STREAMS g >\nXREADGROUP GROUP x y BLOCK 0 STREAMS g >\n@@3XREAD BLOCK 0 STREAMS g x $ +\n"
     "@@1XADD g MINID ~ 2 LIMIT 9 * x 1\nXACKDEL g x ACKED IDS 2 1 2\nXAUTOCLAIM g x z 0 0\n@@r@@WXINFO STREAM g "
     "FULL\n"),
    "CONFIG SET stream-node-max-entries 1\nXADD g 9-* x 1\nXDEL g 9\nXSETID g 9 MAXDELETEDID 1\nXSETID g 2\nCOPY g x\n",
    "CONFIG SET requirepass x\n@@1GET a\nAUTH x\nRESET\nHELLO 2 AUTH default x\n",
};

static slice random_word(generator *random, const char *words) {
    size_t count = 1;
    for (const char *each = words; *each; each++) count += *each == ' ';
    slice rest = slice_of(words);
    for (uint64_t skipped = random_below(random, count); skipped; skipped--) take_until(&rest, SLICE(" "));
    return take_until(&rest, SLICE(" "));
}

static bool is_key_position(const command *row, int position) {
    key_positions keys = row->keys;
    if (keys.counted_at && position > keys.counted_at && position <= keys.counted_at + 2) return true;
    return keys.first && position >= keys.first && (keys.last < 0 || position <= keys.last) &&
           (position - keys.first) % keys.step == 0;
}

/* Mostly one of the family's own type. */
static slice random_key(generator *random, const command_family *family) {
    static const command_group groups[] = {GROUP_STRING, GROUP_LIST,        GROUP_SET,   GROUP_SORTED_SET,
                                           GROUP_HASH,   GROUP_HYPERLOGLOG, GROUP_STREAM};
    for (size_t i = 0; i < COUNT_OF(groups); i++)
        if (family->group == groups[i] && !one_in(random, 3)) return (slice){&NODES_KEYS[i], 1};
    return random_word(random, "a b c d e f g t x");
}

static void print_command(buffer *text, generator *random, const known_command *known) {
    int position = 1;
    buffer_print(text, "%s", known->title);
    if (known->subcommand_count) {
        known = &known->subcommands[random_below(random, known->subcommand_count)];
        buffer_print(text, " %s", known->row->name);
        position++;
    }
    const command *row = known->row;
    for (int count = row->arity > 0 ? row->arity : (int)random_below(random, 5) - row->arity; position < count;
         position++) {
        slice word = position == row->keys.counted_at                       ? random_word(random, "1 2")
                     : is_key_position(row, position) && !one_in(random, 8) ? random_key(random, known->family)
                     : one_in(random, position < -row->arity || row->arity > 0 ? 8 : 2) ? random_word(random, keywords)
                                                                                        : random_word(random, values);
        buffer_print(text, " %.*s", SLICE_QUOTE(word));
    }
    buffer_append_byte(text, '\n');
}

static const dispatcher *command_table(void) {
    static cluster *idle;
    if (!idle) idle = nodes_keep_until_exit(nodes_start(0));
    return cluster_node(idle, PRIMARY)->dispatcher;
}

static void print_line(buffer *text, generator *random) {
    const dispatcher *table = command_table();
    if (one_in(random, 8))
        buffer_append(text, random_word(random, marks));
    else
        print_command(text, random, &table->commands[random_below(random, table->command_count)]);
}

/* Returns the place behind a random one of the separators, or 0. */
static size_t random_start(generator *random, const buffer *text, const char *separators) {
    size_t start = random_below(random, text->length + 1);
    while (start && !strchr(separators, text->data[start - 1])) start--;
    return start;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t length, size_t capacity, unsigned seed) {
    generator random = {seed};
    if (one_in(&random, 2)) return LLVMFuzzerMutate(data, length, capacity);

    buffer text = {0}, added = {0};
    buffer_append(&text, (slice){(const char *)data, length});
    if (one_in(&random, 3)) {
        slice word = random_word(&random, one_in(&random, 2) ? values : keywords);
        buffer_print(&added, "%.*s ", SLICE_QUOTE(word));
        buffer_insert(&text, random_start(&random, &text, " "), buffer_slice(&added));
    } else {
        for (uint64_t left = 1 + random_below(&random, 8); left; left--) print_line(&added, &random);
        buffer_insert(&text, random_start(&random, &text, "\n"), buffer_slice(&added));
    }
    slice result = slice_first(buffer_slice(&text), capacity);
    slice_copy((char *)data, result);
    buffer_free(&text);
    buffer_free(&added);
    return result.length;
}

void fuzz_prepare(void) {
    enum { WORKLOAD_SEEDS = 10, WORKLOAD_LINES = 12 };
    const dispatcher *table = command_table();
    for (const known_command *each = table->commands; each < table->commands + table->command_count; each++) {
        fuzz_offer_word(slice_of(each->title));
        for (size_t i = 0; i < each->subcommand_count; i++) fuzz_offer_word(slice_of(each->subcommands[i].row->name));
    }
    fuzz_offer_words(marks);
    fuzz_offer_words(values);
    fuzz_offer_words(keywords);

    for (size_t i = 0; i < COUNT_OF(conversations); i++) fuzz_offer_seed(slice_of(conversations[i]));
    generator random = {1};
    buffer lines = {0};
    for (int i = 0; i < WORKLOAD_SEEDS; i++) {
        buffer_clear(&lines);
        for (int j = 0; j < WORKLOAD_LINES; j++) workload_append(&lines, &random);
        fuzz_offer_seed(buffer_slice(&lines));
    }
    buffer_free(&lines);
}
