#include "broker/refusal.h"

#include "base/offline.h"
#include "rules/engine.h"

#define SEE_EGRESS "On the host, 'kosa8 sandbox egress SANDBOX' shows what is allowed."
#define SEE_RULES "On the host, 'kosa8 rules show SANDBOX' shows them."

static const RefusalText texts[REFUSAL_COUNT] = {
    [REFUSAL_MALFORMED] = { 400, "malformed", "the request is malformed or ambiguous",
                            "Send plain HTTP/1.1, with one Host and one way of framing the body." },
    [REFUSAL_NO_ROUTE] = { 404, "no_route", "no route has this base URL", SEE_EGRESS },
    [REFUSAL_METHOD] = { 403, "method", "the route does not admit this method", SEE_EGRESS },
    [REFUSAL_PATH] = { 403, "path", "the route does not admit this path", SEE_EGRESS },
    [REFUSAL_NO_PLACEHOLDER] = { 401, "no_placeholder", "the request carries no placeholder",
                                 "Send the sandbox's variable in the route's header." },
    [REFUSAL_FOREIGN_TOKEN] = { 403, "foreign_token",
                                "the request carries a token that is not this host's placeholder",
                                "Send the sandbox's own variable, and no other token." },
    [REFUSAL_STRAY_PLACEHOLDER] = { 403, "stray_placeholder",
                                    "a placeholder appears where its secret may not go",
                                    "Send it only in its own header, to its own host, over "
                                    "HTTPS." },
    [REFUSAL_NO_SECRET] = { 403, "secret_missing", "the host holds no value for this secret",
                            "On the host, run 'kosa8 sandbox secret SANDBOX set VARIABLE'." },
    [REFUSAL_BUDGET] = { 429, "budget", "the route has used up its budget of requests",
                         "Create a sandbox whose route has a larger budget." },
    [REFUSAL_UPLOAD] = { 403, "download_only", "this host is open for downloads only", SEE_EGRESS },
    [REFUSAL_WRONG_NAME] = { 403, "wrong_name",
                             "the request names a host that this connection is not for",
                             SEE_EGRESS },
    [REFUSAL_EGRESS] = { 403, "not_allowed", "the egress policy does not allow this destination",
                         SEE_EGRESS },
    [REFUSAL_UNREACHABLE] = { 502, "unreachable", "the upstream cannot be reached",
                              "Check its name and port, and the host's own network." },
    [REFUSAL_UNTRUSTED] = { 502, "untrusted", "the upstream's TLS certificate cannot be verified",
                            "If a private CA signed it, create the sandbox with SSL_CERT_FILE "
                            "set." },
    [REFUSAL_PROXY] = { 502, "proxy", "the host's proxy did not make the connection",
                        "Check HTTPS_PROXY and NO_PROXY on the host." },
    [REFUSAL_BAD_ANSWER] = { 502, "bad_answer",
                             "the upstream's answer is missing, malformed or cannot be checked",
                             "Try again, or check the upstream." },
    [REFUSAL_RULE] = { 403, "rule", "the call rules refuse this request", SEE_RULES },
    [REFUSAL_GOVERNED] = { 403, "governed_host",
                           "call rules govern this host, or another at its address",
                           "Send HTTP or HTTPS to the host by the name that the rules use.",
                           RULE_NO_TOOL },
    [REFUSAL_NO_PERMIT] = { 503, "no_permit", "the call rules gave no permit in time",
                            "Nothing was sent. Try again, or see kosa8d's log on the host.",
                            RULE_NO_ANSWER },
};

const RefusalText *refusal_text(Refusal refusal)
{
    static const RefusalText offline = { 502, "offline", "the host is offline, and dials nothing",
                                         "On the host, unset " OFFLINE_VARIABLE
                                         " and run 'kosa8 daemon stop'." };
    bool undialled = refusal == REFUSAL_UNREACHABLE || refusal == REFUSAL_PROXY;
    return undialled && offline_is_on() ? &offline : &texts[refusal];
}
