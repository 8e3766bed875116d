"""The lines of the stream families, and the words that only they use.

No entry gets its ID from the clock. An entry has been idle either for no time, or for far longer than a test takes.
"""

IDS = [f"{ms}-{sequence}" for ms in range(1, 7) for sequence in range(3)]
GREATEST = 2**64 - 1
ODD_IDS = [
    "0",
    "0-0",
    "0-1",
    3,
    " 3",
    "+3-+1",
    "03-01",
    "3-",
    "-3",
    "3--1",
    "3-1-1",
    f"3-{GREATEST}",
    f"{GREATEST + 1}",
]

WORDS = {
    # No other family names these keys. A copy may be cut into nodes otherwise, which `~` would show.
    "queue": ["queue:1", "queue:2"],
    "stream": ["queue:1", "queue:2"] * 5 + ["a", ""],
    "group": ["workers"] * 5 + ["streams", ""],
    "consumer": ["ann", "ann", "bob", "streams", b"\0\xff"],
    "id": IDS * 4 + ODD_IDS,
    "next_id": [f"{ms}-*" for ms in [0, 1, 1, 1, 2, 2, 3, 3, 4, 5, 6]],
    "greatest_id": [f"{GREATEST}-{GREATEST}", f"{GREATEST}-{GREATEST - 1}", f"{GREATEST}-*"],
    "first_id": ["-"] * 30 + IDS + [f"({each}" for each in IDS] + [*ODD_IDS, "(-", "+", f"({GREATEST}-{GREATEST}"],
    "last_id": ["+"] * 30 + IDS + [f"({each}" for each in IDS] + [*ODD_IDS, "(+", "-", "(0-0", "(4"],
    "after": IDS + ["0"] * 15 + ["$", "+", "+", ">", "-", f"{GREATEST}-{GREATEST}"],
    "unread": [">"] * 50 + ["0"] * 10 + IDS[:8] + ["$", "+", "-"],
    "undelivered": [">"],
    "dollar": ["$"],
    "about": ["~"],
    "exactly": ["="],
    "length": [0, 1, 2, 3, 5, 8, 8, 12, 12, -1],
    "least_idle": [0, 0, 0, 500_000, -1],
    "idle": [0, 10**6, 10**6, -5, 2**62],
}

ENTRY = "(F value | F value | F value G value | (field value)...)"
THRESHOLD = "(MAXLEN [exactly] length | MINID [exactly] id)"
APPROXIMATE = "(MAXLEN about length | MINID about id) [LIMIT length]"
RULE = "(KEEPREF | DELREF | ACKED | ACKED)"
COUNTED_IDS = "IDS (1 id | 2 id id | 3 id id id | small id...)"
CLAIMING = "[IDLE idle | TIME (past | idle)] [RETRYCOUNT length] [FORCE] [JUSTID] [LASTID id]"

FILLING = [
    *[f"XADD stream next_id {ENTRY}"] * 3,
    f"XADD stream next_id {ENTRY} ; XADD queue next_id F 1 ; XADD queue next_id F 2",
    "XGROUP CREATE stream group (0 | 0 | dollar | id) [MKSTREAM]",
    *["XREADGROUP GROUP group consumer [COUNT small] STREAMS stream unread"] * 2,
    "XACK stream group id...",
    "DEL stream ; XGROUP CREATE queue group 0 MKSTREAM",
]

WRITES = [
    *FILLING * 2,
    f"XADD stream [NOMKSTREAM] [{THRESHOLD}] (id | next_id | next_id) {ENTRY}",
    f"XADD queue {APPROXIMATE} next_id {ENTRY}",
    "XADD 0 greatest_id F 1 ; XADD 0 (greatest_id | id) F 1 ; XREVRANGE 0 last_id first_id ; DEL 0",
    f"XTRIM stream {THRESHOLD} [LIMIT length | MAXLEN length]",
    f"XTRIM queue {APPROXIMATE}",
    "XDEL stream id...",
    "XSETID stream id [ENTRIESADDED (length | 100)] [MAXDELETEDID id]",
    "XGROUP CREATE stream group id [MKSTREAM] [ENTRIESREAD length]",
    "XGROUP SETID stream group (0 | dollar | id | last_id) [ENTRIESREAD length]",
    "XGROUP (DESTROY stream group | (CREATECONSUMER | DELCONSUMER) stream group consumer)",
    "XREADGROUP GROUP group consumer [NOACK] [COUNT length] STREAMS (stream unread | stream stream unread unread)",
    "XREADGROUP BLOCK (1 | -1 | X) GROUP group consumer STREAMS stream unread !",
    *[f"XCLAIM stream group consumer least_idle id... {CLAIMING}"] * 2,
    "XAUTOCLAIM stream group consumer least_idle first_id [COUNT length] [JUSTID]",
]

READS = [
    "XLEN stream",
    "XRANGE stream first_id last_id [COUNT length]",
    "XREVRANGE stream last_id first_id [COUNT length]",
    "XREAD [COUNT length] STREAMS (stream after | stream stream after after | stream...)",
    "XREAD BLOCK 1 STREAMS stream after !",
    "XPENDING stream group [[IDLE least_idle] first_id last_id length [consumer]]",
    "XINFO (STREAM stream [FULL [COUNT length]] | GROUPS stream | CONSUMERS stream group)",
    "(TYPE | OBJECT ENCODING) stream",
]

# With `~`, Redis's result for these rules is only approximate too, and the lines leave that out.
NEWER_WRITES = [
    *FILLING * 2,
    f"XDELEX stream [{RULE}] {COUNTED_IDS} [{RULE}]",
    *[f"XACKDEL stream group [{RULE}] {COUNTED_IDS}"] * 2,
    f"XTRIM stream {THRESHOLD} {RULE}",
    f"XADD stream {RULE} {THRESHOLD} next_id {ENTRY}",
    "XPENDING stream group",
]
