/* package.h - an evidence package as a file: a flat tar archive. docs/formats.md specifies it.
 *
 * Only a strict subset of tar is read, so that no byte goes unchecked and no other tool can see
 * other files in it. Reading holds the files in memory, and writes nothing. */
#pragma once

#include "base/json.h"

#define PACKAGE_MAX_FILES 1024
#define PACKAGE_MAX_SIZE ((uint64_t)1 << 30)
/* Any file but the entries and the leaves; and all those together. */
#define PACKAGE_MAX_SMALL_FILE ((uint64_t)4 << 20)
#define PACKAGE_MAX_SMALL_FILES ((uint64_t)64 << 20)
#define PACKAGE_END_SIZE 1024

#define PACKAGE_MANIFEST "manifest.json"
#define PACKAGE_HOST_SIGNATURE "manifest.host.sig"
#define PACKAGE_SIGNER_SIGNATURE "manifest.signer.sig"
#define PACKAGE_HOST_KEY "key-host.pub"
#define PACKAGE_SIGNER_KEY "key-signer.pub"
#define PACKAGE_SEAL_KEY "key-seal.pub"
#define PACKAGE_CHECKPOINT_KEY "key-checkpoint.pub"
#define PACKAGE_ENTRIES "audit.jsonl"
#define PACKAGE_EARLIER "approvals.jsonl"
#define PACKAGE_LEAVES "audit.leaves"
#define PACKAGE_TIP "audit.head"
#define PACKAGE_ANCHOR "audit.anchor"
#define PACKAGE_CHECKPOINT "checkpoint.json"
#define PACKAGE_HOST "host.json"
#define PACKAGE_LICENCE "licence.json"
#define PACKAGE_POLICY_PREFIX "policy-"

/* GBytes by name. */
typedef GTree Package;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Package, g_tree_unref)

Package *package_new(void);
/* Takes `content`. */
void package_add(Package *package, const char *name, GBytes *content);
/* Compact, with sorted keys and a newline. */
GBytes *package_spell_json(const json_t *value);

/* Fails with "evidence.damaged" or "evidence.too_large". */
Package *package_read(int fd, GError **error);
MUST_USE bool package_check_limits(const Package *package, GError **error);

bool package_has(const Package *package, const char *name);
/* Empty if there is no such file. */
Reader package_file(const Package *package, const char *name);
/* NULL unless it is a JSON object. */
json_t *package_json(const Package *package, const char *name);

typedef bool PackageSink(void *context, const void *bytes, size_t size, GError **error);

/* Every file, and then PACKAGE_END_SIZE zeros. */
MUST_USE bool package_write(const Package *package, PackageSink *sink, void *context,
                            GError **error);
