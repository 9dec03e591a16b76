/* What the tests of the policy and of identities share. */
#pragma once

#include "base/file.h"
#include "govern/policy.h"
#include "store/store.h"

typedef struct {
    char *folder;
    Store *store;
} Place;

static inline void place_set_up(Place *place, const void *unused)
{
    place->folder = g_dir_make_tmp("govern-XXXXXX", NULL);
    g_autofree char *path = g_build_filename(place->folder, "state.db", NULL);
    place->store = store_open(path, NULL);
    g_assert_nonnull(place->store);
}

static inline void place_tear_down(Place *place, const void *unused)
{
    store_free(place->store);
    path_remove(place->folder, NULL);
    g_free(place->folder);
}

#define ADD_IN_PLACE(name, test) g_test_add(name, Place, NULL, place_set_up, test, place_tear_down)

/* `call` names `error`. A NULL code means that it must succeed. */
#define assert_outcome(call, code)                                                                 \
    do {                                                                                           \
        g_autoptr(GError) failure_ = NULL;                                                         \
        GError **error = &failure_;                                                                \
        bool done_ = (call);                                                                       \
        g_assert_cmpstr(failure_ ? error_code(failure_) : NULL, ==, code);                         \
        g_assert_cmpint(done_, ==, failure_ == NULL);                                              \
    } while (0)

/* Single quotes stand for double ones. */
static inline json_t *json_of(const char *text)
{
    g_autofree char *copy = g_strdelimit(g_strdup(text), "'", '"');
    json_t *json = json_parse(copy, strlen(copy), NULL);
    g_assert_nonnull(json);
    return json;
}

static inline Policy *policy_with(int serial, const char *rest, GError **error)
{
    g_autofree char *text = g_strdup_printf("version: 1\nserial: %d\n%s\n", serial, rest);
    return policy_parse("policy.yaml", text, error);
}
