#include "image/reference.h"

#include "image/oci.h"

#define REFERENCE_MAX 255
#define TAG_MAX 128
#define OFFICIAL "library/"
#define LOWER G_CSET_a_2_z G_CSET_DIGITS

static bool only(const char *text, const char *characters)
{
    return *text && !text[strspn(text, characters)];
}

static bool is_registry(const char *text)
{
    const char *colon = strchr(text, ':');
    g_autofree char *host = g_strndup(text, strcspn(text, ":"));
    return only(host, LOWER ".-") && g_ascii_isalnum(host[0]) &&
           (!colon || g_ascii_string_to_unsigned(&colon[1], 10, 1, UINT16_MAX, NULL, NULL));
}

/* Words, joined by "/", ".", "_", "__" or any number of "-". */
static bool is_repository(const char *text)
{
    for (size_t word; (word = strspn(text, LOWER)) > 0;) {
        text = &text[word];
        if (!*text)
            return true;
        size_t joint = g_str_has_prefix(text, "__") ? 2 : strchr("/._", *text) != NULL;
        text = &text[MAX(joint, strspn(text, "-"))];
    }
    return false;
}

static bool is_tag(const char *text)
{
    return only(text, LOWER G_CSET_A_2_Z "_.-") && !strchr(".-", *text) && strlen(text) <= TAG_MAX;
}

/* Ends a string at `mark`, and returns a copy of what followed. */
static char *cut_at(char *mark)
{
    if (!mark)
        return NULL;
    *mark = '\0';
    return g_strdup(&mark[1]);
}

static char *usual_registry_name(const char *name)
{
    static const char *const aliases[] = { "index." REFERENCE_DEFAULT_REGISTRY,
                                           "registry-1." REFERENCE_DEFAULT_REGISTRY, NULL };
    g_autofree char *lower = g_ascii_strdown(name, -1);
    return g_strdup(g_strv_contains(aliases, lower) ? REFERENCE_DEFAULT_REGISTRY : lower);
}

static void split(char *text, Reference *reference)
{
    reference->digest = cut_at(strchr(text, '@'));
    char *last = strrchr(text, '/');
    reference->tag = cut_at(strchr(last ? last : text, ':'));
    if (!reference->tag && !reference->digest)
        reference->tag = g_strdup("latest");

    g_autofree char *first = g_strndup(text, strcspn(text, "/"));
    bool has_host = last && (strpbrk(first, ".:") || g_str_equal(first, "localhost"));
    const char *path = has_host ? &text[strlen(first) + 1] : text;
    reference->registry = usual_registry_name(has_host ? first : REFERENCE_DEFAULT_REGISTRY);
    bool official =
        g_str_equal(reference->registry, REFERENCE_DEFAULT_REGISTRY) && !strchr(path, '/');
    reference->repository = g_strconcat(official ? OFFICIAL : "", path, NULL);
}

Reference *reference_parse(const char *text, GError **error)
{
    g_autoptr(Reference) reference = g_new0(Reference, 1);
    g_autofree char *copy = g_strdup(text);
    split(copy, reference);
    if (strlen(copy) <= REFERENCE_MAX && is_registry(reference->registry) &&
        is_repository(reference->repository) && (!reference->tag || is_tag(reference->tag)) &&
        (!reference->digest || oci_digest_hex(reference->digest)))
        return g_steal_pointer(&reference);
    return fail_null(error, "name.invalid",
                     "'%.200s' is not a valid image name\nWrite [HOST[:PORT]/]NAME[:TAG] or "
                     "NAME@sha256:DIGEST, with NAME in lower case.",
                     text);
}

void reference_free(Reference *reference)
{
    if (!reference)
        return;
    g_free(reference->registry);
    g_free(reference->repository);
    g_free(reference->tag);
    g_free(reference->digest);
    g_free(reference);
}

char *reference_repository_name(const Reference *reference)
{
    const char *path = reference->repository;
    bool is_default = g_str_equal(reference->registry, REFERENCE_DEFAULT_REGISTRY);
    /* Shortened, a repository such as "a.b/c" would name another registry. */
    bool looks_like_host =
        strcspn(path, ".") < strcspn(path, "/") || g_str_has_prefix(path, "localhost/");
    if (!is_default || looks_like_host)
        return g_strconcat(reference->registry, "/", path, NULL);
    bool official = g_str_has_prefix(path, OFFICIAL) && !strchr(&path[strlen(OFFICIAL)], '/');
    return g_strdup(official ? &path[strlen(OFFICIAL)] : path);
}

char *reference_name(const Reference *reference)
{
    g_autofree char *repository = reference_repository_name(reference);
    return reference->digest ? g_strconcat(repository, "@", reference->digest, NULL)
                             : g_strconcat(repository, ":", reference->tag, NULL);
}

char *reference_read_tag(const char *text, GError **error)
{
    g_autoptr(Reference) reference = reference_parse(text, error);
    if (reference && (reference->digest || g_str_has_prefix(text, OCI_DIGEST_PREFIX)))
        return fail_null(error, "name.invalid", "'%.200s' is a digest, not a tag\nWrite NAME:TAG.",
                         text);
    return reference ? reference_name(reference) : NULL;
}

char *reference_read_registry(const char *text, GError **error)
{
    const char *scheme = strstr(text, "://"), *start = scheme ? &scheme[strlen("://")] : text;
    g_autofree char *host = g_strndup(start, strcspn(start, "/"));
    g_autofree char *registry = usual_registry_name(host);
    if (strlen(registry) > REFERENCE_MAX || !is_registry(registry))
        return fail_null(error, "name.invalid",
                         "that is not a registry's name\nWrite HOST[:PORT].");
    return g_steal_pointer(&registry);
}

bool reference_is_listed(const char *registry, const char *repository, const char *const *list)
{
    g_autofree char *path = g_strconcat(repository ? repository : "", "/", NULL);
    for (; *list; list++) {
        g_autofree char *host = g_strdup(*list);
        g_autofree char *prefix = cut_at(strchr(host, '/'));
        g_autofree char *listed = usual_registry_name(host);
        g_autofree char *folder = g_build_path("/", prefix ? prefix : "", "/", NULL);
        if (g_str_equal(listed, registry) &&
            (!repository || !prefix || !*prefix || g_str_has_prefix(path, folder)))
            return true;
    }
    return false;
}
