#include "govern/policy_folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/file.h"

#define BUNDLE_NAME "policy.json"
#define ROOT_NAME "trust.pub"
/* Holds the root from before the bundle is replaced until after, so that one always fits. */
#define NEXT_ROOT_NAME "trust.next"
#define LOCK_NAME ".lock"
#define BUNDLE_VERSION 1
#define MAX_HANDOVERS 16
#define MAX_BUNDLE_SIZE ((size_t)64 << 20)

/* The last two are never read: whoever copied one here must not think that it is in force. */
static const char *const telltales[] = { BUNDLE_NAME, ROOT_NAME, "policy.yaml", "policy.yml" };

static Key *copy_key(const Key *key, GError **error)
{
    g_autofree char *pem = key_public_pem(key);
    return key_parse_public(pem, error);
}

static bool same_key(const Key *a, const Key *b)
{
    return g_str_equal(key_id(a), key_id(b));
}

static bool check_signed(const Policy *policy, const json_t *signatures, const Key *root,
                         GError **error)
{
    for (size_t i = 0; i < json_array_size(signatures); i++) {
        const json_t *envelope = json_array_get(signatures, i);
        if (g_strcmp0(envelope_claimed_signer(envelope), key_id(root)) != 0)
            continue;
        return envelope_verify(envelope, root, PURPOSE_POLICY, policy->text, strlen(policy->text),
                               NULL) ||
               fail(error, "signature.damaged",
                    "the policy, or its signature, has changed since it was signed\n"
                    "Have it signed again with `kosa8 policy sign`.");
    }
    return fail(error, "signature.denied",
                "the policy is not signed by the trust root %.16s\n"
                "Have that key's holder run `kosa8 policy sign`.",
                key_id(root));
}

bool policy_verify(Policy *policy, const json_t *signatures, const Key *root, GError **error)
{
    if (policy->named_root && !same_key(policy->named_root, root))
        return fail(error, "signature.denied",
                    "the policy's trust_root is %.16s, not %.16s\nCheck which key is meant.",
                    key_id(policy->named_root), key_id(root));
    if (!check_signed(policy, signatures, root, error))
        return false;
    key_free(policy->root);
    json_decref(policy->signatures);
    policy->signatures = json_deep_copy(signatures);
    policy->root = copy_key(root, error);
    return policy->root != NULL;
}

static bool is_there(const char *folder, const char *name)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    struct stat status;
    return lstat(path, &status) == 0 || errno != ENOENT;
}

bool policy_folder_is_used(const char *folder)
{
    for (size_t i = 0; i < G_N_ELEMENTS(telltales); i++)
        if (is_there(folder, telltales[i]))
            return true;
    return false;
}

char *policy_folder_stamp(const char *folder)
{
    static const char *const names[] = { ".", BUNDLE_NAME, ROOT_NAME };
    GString *stamp = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = g_build_filename(folder, names[i], NULL);
        struct stat status;
        if (stat(path, &status) < 0)
            g_string_append_printf(stamp, "%d;", errno);
        else
            g_string_append_printf(stamp, "%ju %jd %jd.%ld;", (uintmax_t)status.st_ino,
                                   (intmax_t)status.st_size, (intmax_t)status.st_ctim.tv_sec,
                                   status.st_ctim.tv_nsec);
    }
    return g_string_free(stamp, FALSE);
}

static json_t *read_bundle(const char *folder, GError **error)
{
    g_autofree char *path = g_build_filename(folder, BUNDLE_NAME, NULL);
    size_t size = 0;
    g_autofree char *bytes = file_read(path, MAX_BUNDLE_SIZE, &size, error);
    g_autoptr(json_t) bundle = bytes ? json_parse(bytes, size, error) : NULL;
    if (bundle && json_get_integer(bundle, "version", 0) > BUNDLE_VERSION)
        return fail_null(error, "policy.incompatible", "a newer kosa8 wrote %s\nUpgrade kosa8.",
                         path);
    if (bundle && (json_get_integer(bundle, "version", 0) != BUNDLE_VERSION ||
                   !json_get_string(bundle, "policy")))
        return fail_null(error, "policy.damaged", "%s is not an installed policy", path);
    return g_steal_pointer(&bundle);
}

static Policy *parse_bundled(const json_t *bundle, GError **error)
{
    const char *text = json_get_string(bundle, "policy");
    return policy_parse(BUNDLE_NAME, text ? text : "", error);
}

static bool verify_with_file(Policy *policy, const json_t *bundle, const char *folder,
                             const char *name, GError **error)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    g_autoptr(Key) root = key_load_public(path, error);
    return root && policy_verify(policy, json_object_get(bundle, "signatures"), root, error);
}

/* Each handover is a policy that names a new root, signed by the one before. */
static bool check_descent(const json_t *handovers, const char *known_root, const Key *root,
                          GError **error)
{
    g_autofree char *reached = g_strdup(known_root);
    for (size_t i = 0; i < json_array_size(handovers) && !g_str_equal(reached, key_id(root)); i++) {
        const json_t *handover = json_array_get(handovers, i);
        const char *pem = json_get_string(handover, "from");
        g_autoptr(Key) from = pem ? key_parse_public(pem, NULL) : NULL;
        g_autoptr(Policy) policy =
            from && g_str_equal(key_id(from), reached) ? parse_bundled(handover, NULL) : NULL;
        if (policy && policy->named_root &&
            check_signed(policy, json_object_get(handover, "signatures"), from, NULL)) {
            g_free(reached);
            reached = g_strdup(key_id(policy->named_root));
        }
    }
    return g_str_equal(reached, key_id(root)) ||
           fail(error, "policy.damaged",
                "its trust root was %.16s, which did not hand over to %.16s", known_root,
                key_id(root));
}

static bool check_private(const char *folder, GError **error)
{
    static const char *const names[] = { ".", BUNDLE_NAME, ROOT_NAME };
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        g_autofree char *path = g_canonicalize_filename(names[i], folder);
        struct stat status;
        if (stat(path, &status) == 0 && (status.st_mode & S_IWOTH))
            return fail(error, "policy.damaged", "anyone may write to %s", path);
    }
    return true;
}

static Policy *load(const char *folder, const char *known_root, GError **error)
{
    g_autoptr(json_t) bundle = check_private(folder, error) ? read_bundle(folder, error) : NULL;
    g_autoptr(Policy) policy = bundle ? parse_bundled(bundle, error) : NULL;
    if (!policy ||
        (!verify_with_file(policy, bundle, folder, NEXT_ROOT_NAME, NULL) &&
         !verify_with_file(policy, bundle, folder, ROOT_NAME, error)) ||
        (known_root &&
         !check_descent(json_object_get(bundle, "handovers"), known_root, policy->root, error)))
        return NULL;
    return g_steal_pointer(&policy);
}

Policy *policy_folder_load(const char *folder, const char *known_root, GError **error)
{
    g_autoptr(GError) problem = NULL;
    Policy *policy = load(folder, known_root, &problem);
    if (error_is(problem, "policy.incompatible")) {
        g_propagate_error(error, g_steal_pointer(&problem));
    } else if (problem) {
        g_autofree char *cause = error_cause(problem);
        fail(error, "policy.damaged",
             "the policy in %s cannot be verified: %s\nInstall it again with `kosa8 policy "
             "install%s FILE`.",
             folder, cause, g_str_equal(folder, POLICY_SYSTEM_FOLDER) ? " --system" : "");
    }
    return policy;
}

bool policy_check_follows(const Policy *policy, int64_t serial, const char *digest, GError **error)
{
    return policy->serial > serial || g_strcmp0(policy->digest, digest) == 0 ||
           fail(error, "policy.denied",
                "the policy has serial %" G_GINT64_FORMAT ", and another with serial "
                "%" G_GINT64_FORMAT " was installed before\nInstall that one, or sign one with a "
                "higher serial.",
                policy->serial, serial);
}

/* What the folder holds before an install. Either may be NULL. */
typedef struct {
    Policy *policy;
    Key *root;
} Present;

static void present_clear(Present *present)
{
    policy_unref(present->policy);
    key_free(present->root);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Present, present_clear)

/* A damaged policy may be replaced, but under the root that it had. */
static bool read_present(const char *folder, Present *ret, GError **error)
{
    g_autofree char *path = g_build_filename(folder, ROOT_NAME, NULL);
    ret->policy = load(folder, NULL, NULL);
    if (!ret->policy && !is_there(folder, ROOT_NAME))
        return true;
    ret->root = ret->policy ? copy_key(ret->policy->root, error) : key_load_public(path, error);
    return ret->root != NULL;
}

static bool check_handover(const PolicyInstall *install, const Key *from, const Key *to,
                           GError **error)
{
    const Policy *policy = install->policy;
    return (policy->named_root && check_signed(policy, install->signatures, from, NULL)) ||
           fail(error, "policy.denied",
                "the trust root is %.16s, and only it can hand over to %.16s\nPut the new public "
                "key in the policy as trust_root, and sign the policy with both keys.",
                key_id(from), key_id(to));
}

static json_t *make_bundle(const char *folder, const Policy *policy, const Key *old_root)
{
    g_autoptr(json_t) before = read_bundle(folder, NULL);
    json_t *handovers = json_array();
    json_array_extend(handovers, json_object_get(before, "handovers"));
    if (old_root && !same_key(old_root, policy->root)) {
        g_autofree char *pem = key_public_pem(old_root);
        json_array_append_new(handovers, json_pack("{ss ss sO}", "from", pem, "policy",
                                                   policy->text, "signatures", policy->signatures));
    }
    while (json_array_size(handovers) > MAX_HANDOVERS)
        json_array_remove(handovers, 0);
    return json_pack("{si ss sO so}", "version", BUNDLE_VERSION, "policy", policy->text,
                     "signatures", policy->signatures, "handovers", handovers);
}

static bool move(const char *folder, const char *from, const char *to, GError **error)
{
    g_autofree char *source = g_build_filename(folder, from, NULL);
    g_autofree char *target = g_build_filename(folder, to, NULL);
    return (rename(source, target) == 0 || fail_errno(error, "cannot write %s", target)) &&
           folder_sync(folder, error);
}

/* It has its mode before it has its name, or a daemon might find it unreadable. */
static bool put(const char *folder, const char *name, const char *text, bool for_all,
                GError **error)
{
    g_autofree char *draft = g_build_filename(folder, ".draft", NULL);
    return file_replace(draft, text, strlen(text), error) &&
           (!for_all || chmod(draft, 0644) == 0 || fail_errno(error, "cannot write %s", draft)) &&
           move(folder, ".draft", name, error);
}

static int lock_folder(const char *folder, bool for_all, GError **error)
{
    g_autofree char *path = g_build_filename(folder, LOCK_NAME, NULL);
    auto_fd lock = g_mkdir_with_parents(folder, for_all ? 0755 : 0700) == 0 &&
                           (!for_all || chmod(folder, 0755) == 0)
                       ? open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600)
                       : -1;
    if (lock >= 0 && flock(lock, LOCK_EX) == 0)
        return fd_steal(&lock);
    fail_errno(error, "cannot write to %s\n%s", folder,
               for_all ? "Run this as root." : "Set KOSA8_HOME to a folder of your own.");
    return -1;
}

bool policy_folder_install(const char *folder, const PolicyInstall *install, GError **error)
{
    auto_fd lock = lock_folder(folder, install->for_all, error);
    g_auto(Present) present = { 0 };
    if (lock < 0 || !read_present(folder, &present, error))
        return false;
    Policy *policy = install->policy;
    if (!present.root && !install->trust)
        return fail(
            error, "trust.required",
            "there is no trust root yet\nName the signer's public key with --trust KEY.pub.");
    const Key *root = install->trust       ? install->trust
                      : policy->named_root ? policy->named_root
                                           : present.root;
    if ((present.root && !same_key(present.root, root) &&
         !check_handover(install, present.root, root, error)) ||
        !policy_verify(policy, install->signatures, root, error) ||
        (present.policy &&
         !policy_check_follows(policy, present.policy->serial, present.policy->digest, error)))
        return false;

    g_autoptr(json_t) bundle = make_bundle(folder, policy, present.root);
    g_autofree char *text = json_canonical(bundle), *pem = key_public_pem(root);
    /* After a crash, the present policy may depend on the very file that is written next. */
    g_autofree char *old_pem = present.root ? key_public_pem(present.root) : NULL;
    return (!old_pem || put(folder, ROOT_NAME, old_pem, install->for_all, error)) &&
           put(folder, NEXT_ROOT_NAME, pem, install->for_all, error) &&
           put(folder, BUNDLE_NAME, text, install->for_all, error) &&
           move(folder, NEXT_ROOT_NAME, ROOT_NAME, error);
}
