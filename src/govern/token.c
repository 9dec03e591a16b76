#include "govern/token.h"

#include <openssl/crypto.h>

#include "base/lock.h"
#include "base/text.h"
#include "crypto/random.h"
#include "govern/grant.h"

#define KIND "token"
/* An agent's record has no role. The others' version keeps an older daemon from ignoring theirs. */
#define RECORD_VERSION 1
#define RECORD_VERSION_WITH_ROLE 2
/* A token is PREFIX, its ID, "_" and its secret. The prefix lets secret scanners find it. */
#define PREFIX "kosa8_"
#define SECRET_SIZE 32
#define MAX_LIFE_DAYS 366
#define MAX_TOKENS_EACH 1024
#define EXPIRED_KEPT_US (7 * G_TIME_SPAN_DAY)

static GMutex changing;

static const char *const roles[] = {
    [TOKEN_FOR_AGENT] = "agent",
    [TOKEN_FOR_REMOTE] = "remote",
    [TOKEN_FOR_METRICS] = "metrics",
};

static bool parse_role(const char *name, TokenRole *ret)
{
    for (size_t i = 0; i < G_N_ELEMENTS(roles); i++) {
        if (g_str_equal(roles[i], name ? name : roles[TOKEN_FOR_AGENT])) {
            *ret = (TokenRole)i;
            return true;
        }
    }
    return false;
}

static int version_for(TokenRole role)
{
    return role == TOKEN_FOR_AGENT ? RECORD_VERSION : RECORD_VERSION_WITH_ROLE;
}

static bool check_role(const Caller *person, const TokenRequest *request, TokenRole *ret,
                       GError **error)
{
    if (!parse_role(request->role, ret))
        return fail(error, "token.invalid", "'%.80s' is not a role\nUse agent, remote or metrics.",
                    request->role);
    if (*ret == TOKEN_FOR_AGENT)
        return true;
    if (!person->is_operator)
        return fail(error, "access.denied",
                    "only the daemon's own user can make a %s token\nAsk its administrator.",
                    request->role);
    return json_object_size(request->grant) == 0 ||
           fail(error, "token.invalid",
                "only an agent's token has a grant\nGive a %s token no option but --ttl.",
                request->role);
}

static bool has_expired(const json_t *record, int64_t time)
{
    return json_get_integer(record, "expires", 0) <= time;
}

static json_t *describe(const char *id, const json_t *record)
{
    g_autofree char *created = text_format_time(json_get_integer(record, "created", 0));
    g_autofree char *expires = text_format_time(json_get_integer(record, "expires", 0));
    const char *person = json_get_string(record, "person");
    const char *role = json_get_string(record, "role");
    return json_pack("{ss ss? ss ss? ss ss sb sO?}", "id", id, "name",
                     json_get_string(record, "name"), "role", role ? role : roles[TOKEN_FOR_AGENT],
                     "person", person && *person ? person : NULL, "created", created, "expires",
                     expires, "expired", has_expired(record, g_get_real_time()), "grant",
                     json_object_get(record, "grant"));
}

/* Notes in `changes` the removal of those that expired long ago. */
static bool make_room(Store *store, const Caller *person, json_t *changes, GError **error)
{
    g_autoptr(json_t) records = store_list(store, KIND, error);
    size_t held = 0;
    const char *id;
    json_t *record;
    json_object_foreach (records, id, record) {
        if (has_expired(record, g_get_real_time() - EXPIRED_KEPT_US))
            json_object_set_new(changes, id, json_null());
        else
            held += g_strcmp0(json_get_string(record, "person"), person->owner) == 0;
    }
    return records && (held < MAX_TOKENS_EACH ||
                       fail(error, "token.busy",
                            "you have %d tokens already\nEnd some with `kosa8 token revoke`.",
                            MAX_TOKENS_EACH));
}

json_t *token_issue(Store *store, const Caller *person, const TokenRequest *request, GError **error)
{
    TokenRole role = TOKEN_FOR_AGENT;
    if (!text_check_name("agent's name", request->name, error) ||
        !check_role(person, request, &role, error) || !grant_check_form(request->grant, error))
        return NULL;
    if (request->life_ms <= 0 || request->life_ms > MAX_LIFE_DAYS * G_TIME_SPAN_DAY / 1000)
        return fail_null(error, "token.invalid",
                         "a token must expire, within %d days\nGive --ttl, such as 8h.",
                         MAX_LIFE_DAYS);
    g_autofree char *id = random_hex(TOKEN_ID_LENGTH / 2), *secret = random_hex(SECRET_SIZE);
    g_autofree char *token = g_strconcat(PREFIX, id, "_", secret, NULL);
    g_autofree char *digest = digest_hex_of(token, strlen(token));
    json_int_t now = g_get_real_time(), expires = now + request->life_ms * 1000;
    json_t *record = json_pack(
        "{si ss ss sI ss sI sI so}", "version", version_for(role), "name", request->name, "person",
        person->owner, "uid", (json_int_t)person->uid, "sha256", digest, "created", now, "expires",
        expires, "grant", request->grant ? json_deep_copy(request->grant) : json_object());
    if (role != TOKEN_FOR_AGENT)
        json_object_set_new(record, "role", json_string(roles[role]));
    g_autoptr(json_t) changes = json_pack("{so}", id, record);

    LOCK_SCOPE(&changing);
    if (!make_room(store, person, changes, error) || !store_put_all(store, KIND, changes, error))
        return NULL;
    json_t *result = describe(id, record);
    json_object_set_new(result, "token", json_string(token));
    return result;
}

json_t *token_list(Store *store, const Caller *caller, GError **error)
{
    g_autoptr(json_t) records = store_list(store, KIND, error);
    if (!records)
        return NULL;
    json_t *list = json_array(), *record;
    const char *id;
    json_object_foreach (records, id, record) {
        if (!caller_sees(caller, json_get_string(record, "person")))
            continue;
        json_t *entry = describe(id, record);
        size_t at = json_array_size(list);
        while (at > 0 && strcmp(json_get_string(json_array_get(list, at - 1), "created"),
                                json_get_string(entry, "created")) > 0)
            at--;
        json_array_insert_new(list, at, entry);
    }
    return list;
}

json_t *token_revoke(Store *store, const Caller *caller, const char *which, GError **error)
{
    LOCK_SCOPE(&changing);
    g_autoptr(json_t) records = store_list(store, KIND, error);
    if (!records)
        return NULL;
    g_autoptr(json_t) changes = json_object(), ids = json_array();
    const char *id;
    json_t *record;
    json_object_foreach (records, id, record) {
        const char *person = json_get_string(record, "person");
        bool by_name = g_strcmp0(json_get_string(record, "name"), which) == 0 &&
                       g_strcmp0(person, caller->owner) == 0;
        if (by_name || (g_str_equal(id, which) && caller_owns(caller, person))) {
            json_object_set_new(changes, id, json_null());
            json_array_append_new(ids, json_string(id));
        }
    }
    if (json_array_size(ids) == 0)
        return fail_null(error, "token.not_found",
                         "you have no token with that ID or name\nRun `kosa8 token ls`.");
    return store_put_all(store, KIND, changes, error) ? g_steal_pointer(&ids) : NULL;
}

char *token_id_of(const char *text)
{
    bool fits = g_str_has_prefix(text, PREFIX) && strlen(text) > NAME_MAX_LENGTH;
    return fits ? g_strndup(text + strlen(PREFIX), TOKEN_ID_LENGTH) : NULL;
}

static bool fail_unknown(GError **error)
{
    return fail(error, "token.denied",
                "the token is not valid, or has been revoked\n"
                "A person makes another with `kosa8 token new`.");
}

static bool open_record(const char *id, const json_t *record, Caller *ret, json_t **ret_grant,
                        GError **error)
{
    const char *name = json_get_string(record, "name"), *owner = json_get_string(record, "person");
    TokenRole role;
    if (!parse_role(json_get_string(record, "role"), &role) ||
        json_get_integer(record, "version", 0) != version_for(role) || !name || !owner)
        return fail_unknown(error);
    if (has_expired(record, g_get_real_time()))
        return fail(
            error, "token.denied",
            "the token has expired\nA person makes another with `kosa8 token new %s --role %s`.",
            name, roles[role]);
    if (role == TOKEN_FOR_REMOTE) {
        g_autofree char *mark = g_strconcat(CALLER_REMOTE_PREFIX, name, NULL);
        *ret = caller_of_owner(mark);
    } else {
        Caller person = caller_of_owner(owner);
        person.uid = (uid_t)json_get_integer(record, "uid", -1);
        *ret = caller_agent(&person, name, NULL);
    }
    ret->role = role;
    g_strlcpy(ret->token, id, sizeof ret->token);
    *ret_grant = json_incref(json_object_get(record, "grant"));
    return true;
}

bool token_identify(Store *store, const char *token, Caller *ret, json_t **ret_grant,
                    GError **error)
{
    g_autofree char *id = token_id_of(token);
    if (!id)
        return fail_unknown(error);
    g_autofree char *digest = digest_hex_of(token, strlen(token));
    g_autoptr(json_t) record = store_peek(store, KIND, id);
    const char *stored = json_get_string(record, "sha256");
    if (!stored || !digest_is_hex(stored) || CRYPTO_memcmp(stored, digest, DIGEST_HEX_LENGTH) != 0)
        return fail_unknown(error);
    return open_record(id, record, ret, ret_grant, error);
}

bool token_recall(Store *store, const char *id, Caller *ret, json_t **ret_grant, GError **error)
{
    g_autoptr(json_t) record = store_peek(store, KIND, id);
    return open_record(id, record, ret, ret_grant, error);
}
