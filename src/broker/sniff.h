/* sniff.h - what the first bytes of a connection are, however they were split. No I/O. */
#pragma once

#include "egress/rule.h"

#define SNIFF_MAX_SIZE 32768

typedef enum {
    SNIFF_UNDECIDED,  /* perhaps another protocol, which now waits for an answer */
    SNIFF_INCOMPLETE, /* the start of TLS or HTTP: the rest must follow */
    SNIFF_OTHER,
    SNIFF_HTTP, /* its heads are for the HTTP parser to judge */
    SNIFF_TLS,
    SNIFF_MALFORMED,
} SniffKind;

/* `bytes` is all that the client has sent. More bytes never change a result past SNIFF_INCOMPLETE.
 * For SNIFF_TLS, `ret_name` is the normalised SNI, or empty if there is none. */
SniffKind sniff_classify(Reader bytes, char ret_name[static EGRESS_NAME_SIZE]);
