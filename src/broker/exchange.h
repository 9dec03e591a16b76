/* exchange.h - sends one admitted request upstream, and its answer back, in constant memory. */
#pragma once

#include "broker/judge.h"
#include "broker/ruling.h"
#include "broker/scrub.h"
#include "broker/upstream.h"

/* A body up to this size is read, and checked, before anything is sent. */
#define EXCHANGE_SMALL_BODY SCRUB_PIECE_SIZE

typedef struct {
    Session *session;
    const EgressSettings *settings;
    HttpConnection *guest;
    HttpHead *request; /* as it is to be sent, but for the secret */
    bool guest_is_1_0;
    bool keep_alive; /* cleared if the guest's connection must end after this */
    bool websocket;

    const RouteVerdict *verdict; /* if a secret goes with the request, or else NULL */
    Secret *secret;
    Scrubber *strays; /* what the request's body must not hold */
    Scrubber *echoes; /* what the answer must not show */
    Ruling *ruling;   /* if call rules govern the host, or else NULL */
    Reader small_body;
    bool body_read;
} Exchange;

/* Reads the body if it is small, or if it is to be judged. */
Refusal exchange_begin(Exchange *exchange);
/* Clears *upstream unless it can take another request. After a refusal, the guest has been sent
 * nothing; a failure later than that ends its connection so that the cut shows. */
Refusal exchange_run(Exchange *exchange, Upstream **upstream);
