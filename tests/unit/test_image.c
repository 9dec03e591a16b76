/* The decisions about images and mounts that need no machine, and their stored records. */
#include <arpa/inet.h>

#include "base/file.h"
#include "image/catalog.h"
#include "image/oci.h"
#include "image/reference.h"
#include "imager/challenge.h"
#include "imager/peer.h"
#include "sandbox/mounts/binds.h"
#include "sandbox/mounts/volume.h"

#define HUB REFERENCE_DEFAULT_REGISTRY

static void test_names(void)
{
    static const char *const cases[][4] = {
        { "redis", HUB, "library/redis", "redis:latest" },
        { "index." HUB "/library/redis:7", HUB, "library/redis", "redis:7" },
        { "a/b__c--d.e", HUB, "a/b__c--d.e", "a/b__c--d.e:latest" },
        { "localhost/a", "localhost", "a", "localhost/a:latest" },
        { "Host.test:5000/a/b:V1", "host.test:5000", "a/b", "host.test:5000/a/b:V1" },
        { HUB "/other.test/a", HUB, "other.test/a", HUB "/other.test/a:latest" },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(Reference) reference = reference_parse(cases[i][0], NULL);
        g_autofree char *name = reference_name(reference);
        g_assert_cmpstr(reference->registry, ==, cases[i][1]);
        g_assert_cmpstr(reference->repository, ==, cases[i][2]);
        g_assert_cmpstr(name, ==, cases[i][3]);
    }
    static const char *const refused[] = { "",   "Redis",      "a/../b",      "a//b",
                                           "a:", "a:-b",       "a@sha256:12", "a?b",
                                           "a/", "u@h.test/a", "h.test:0/a",  "h.test#/a" };
    for (size_t i = 0; i < G_N_ELEMENTS(refused); i++)
        g_assert_null(reference_parse(refused[i], NULL));
}

static void test_permitted_registries(void)
{
    static const char *const list[] = { "whole.test", "part.test:5000/team", NULL };
    g_assert_true(reference_is_listed("whole.test", "any/thing", list));
    g_assert_true(reference_is_listed("part.test:5000", "team/app", list));
    g_assert_true(reference_is_listed("part.test:5000", NULL, list));
    g_assert_false(reference_is_listed("part.test:5000", "teammate/app", list));
    g_assert_false(reference_is_listed("part.test", "team/app", list));
    g_assert_false(reference_is_listed("whole.test.other.test", "a", list));
}

static void test_challenge(void)
{
    const char *header = "Bearer Realm=\"https://t.test/a,b\", service=plain,scope=\"a\\\"b\"";
    g_autoptr(json_t) challenge = challenge_parse(reader_of(header, strlen(header)));
    g_assert_cmpstr(json_get_string(challenge, "scheme"), ==, "bearer");
    g_assert_cmpstr(json_get_string(challenge, "realm"), ==, "https://t.test/a,b");
    g_assert_cmpstr(json_get_string(challenge, "service"), ==, "plain");
    g_assert_cmpstr(json_get_string(challenge, "scope"), ==, "a\"b");
}

static void test_peers(void)
{
    static const struct {
        const char *address;
        PeerClass class;
    } cases[] = {
        { "::ffff:192.0.2.1", PEER_ELSEWHERE },
        { "::ffff:10.0.0.1", PEER_ELSEWHERE },
        { "::ffff:127.0.0.2", PEER_THIS_HOST },
        { "::1", PEER_THIS_HOST },
        { "::ffff:169.254.169.254", PEER_FORBIDDEN },
        { "::ffff:0.0.0.0", PEER_FORBIDDEN },
        { "fe80::1", PEER_FORBIDDEN },
        { "fd00:ec2::254", PEER_FORBIDDEN },
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct sockaddr_in6 address = { AF_INET6 };
        g_assert_cmpint(inet_pton(AF_INET6, cases[i].address, &address.sin6_addr), ==, 1);
        g_assert_cmpint(peer_class((struct sockaddr *)&address), ==, cases[i].class);
    }
    g_assert_true(peer_may_lack_tls("127.0.0.1:5000", NULL));
    g_assert_true(peer_may_lack_tls("b.test:80", "a.test,b.test:80"));
    g_assert_false(peer_may_lack_tls("b.test", "a.test,b.test:80"));
    g_assert_false(peer_may_lack_tls("127.0.0.1.a.test", NULL));
}

static void test_allowed_binds(void)
{
    const char *allowed = "/srv/in,/srv/out:rw,,relative";
    g_assert_true(binds_check_allowed(allowed, "/srv/in/a", true, NULL));
    g_assert_true(binds_check_allowed(allowed, "/srv/out", false, NULL));
    g_assert_false(binds_check_allowed(allowed, "/srv/in/a", false, NULL));
    g_assert_false(binds_check_allowed(allowed, "/srv/inner", true, NULL));
    g_assert_false(binds_check_allowed(allowed, "/srv", true, NULL));
    g_assert_true(binds_check_allowed("/srv/in/:rw", "/srv/in/a", false, NULL));
    g_assert_false(binds_check_allowed(",:rw,srv", "/srv/in", true, NULL));
    g_assert_false(binds_check_allowed(NULL, "/srv/in", true, NULL));
}

static void test_history_is_limited(void)
{
    g_autoptr(json_t) config = oci_empty_config();
    json_t *history = json_object_get(config, "history");
    while (json_array_size(history) < OCI_HISTORY_MAX)
        json_array_append_new(history, json_object());
    g_assert_true(oci_check_config(config, 0, NULL));
    json_array_append_new(history, json_object());
    g_assert_false(oci_check_config(config, 0, NULL));
}

static void test_no_tag_stands_in_for_content(void)
{
    static const char *const names[] = { "sha256:abcdef012345", "abcdef012345",
                                         "kit-claude-0123456789abcdef01234567", "kit-chen" };
    g_autofree char *home = g_dir_make_tmp(NULL, NULL);
    Images *images = images_open(depot_open(home, NULL), NULL);
    g_autoptr(Image) planted = images_find(images, IMAGE_EMPTY, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *written = g_strconcat(HUB "/library/", names[i], NULL);
        g_autofree char *tag = reference_read_tag(written, NULL);
        g_assert_true(images_put(images, planted, (const char *[]){ tag, NULL }, NULL));
        g_autoptr(Image) found = images_find(images, names[i], NULL);
        g_assert_cmpint(found != NULL, ==, g_str_equal(names[i], "kit-chen"));
    }
    g_assert_true(path_remove(home, NULL));
}

/* The catalog is opened once in a process. */
static void test_tags_in_a_process(void)
{
    if (g_test_subprocess()) {
        test_no_tag_stands_in_for_content();
        return;
    }
    g_test_trap_subprocess(NULL, 0, G_TEST_SUBPROCESS_INHERIT_STDERR);
    g_test_trap_assert_passed();
}

static void test_stored_records(void)
{
    g_autofree char *home = g_dir_make_tmp(NULL, NULL);
    g_autofree char *text = file_read(
        g_test_get_filename(G_TEST_DIST, "fixtures/image-v1/records.json", NULL), 4096, NULL, NULL);
    g_autoptr(json_t) kinds = json_parse(text, strlen(text), NULL);
    Depot *depot = depot_open(home, NULL);
    const char *kind;
    json_t *records;
    json_object_foreach (kinds, kind, records)
        g_assert_true(store_put_all(depot->store, kind, records, NULL));

    g_autoptr(Image) image = images_find(images_open(depot, NULL), HUB "/library/app:1", NULL);
    g_assert_true(g_str_has_prefix(image->id, "sha256:1111"));
    g_assert_true(g_str_has_prefix(layer_digest(chain_layer(image->layers, 0)), "2222"));
    g_assert_true(g_str_has_prefix(layer_digest(image->root), "3333"));
    g_autoptr(Layer) files = NULL;
    g_autoptr(json_t) volume = volume_get(volumes_open(depot, NULL), "data", &files, NULL);
    g_assert_cmpstr(json_get_string(volume, "holder_name"), ==, "work");
    g_assert_true(g_str_has_prefix(layer_digest(files), "4444"));
    g_assert_true(path_remove(home, NULL));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/image/names", test_names);
    g_test_add_func("/image/permitted-registries", test_permitted_registries);
    g_test_add_func("/image/challenge", test_challenge);
    g_test_add_func("/image/peers", test_peers);
    g_test_add_func("/image/allowed-binds", test_allowed_binds);
    g_test_add_func("/image/history", test_history_is_limited);
    g_test_add_func("/image/tags-and-content", test_tags_in_a_process);
    g_test_add_func("/image/stored-records", test_stored_records);
    return g_test_run();
}
