/* set.h - a file of call rules, checked and compiled. docs/rules.md describes the file. */
#pragma once

#include "base/yaml.h"
#include "egress/route.h"

#define RULES_VERSION 1
#define RULES_MAX_FILE_SIZE (256 << 10)
#define RULES_MAX_RULES 1000
#define RULES_MAX_TOOLS 1000
#define RULE_ID_SIZE 64

/* Never changes, so threads may share one. */
typedef struct RuleSet RuleSet;

/* The keys of a rule file, as the `inner` of a SHAPE_RECORD in a file that embeds one. Give that
 * row rule_set_check() as its `check`. */
extern const YamlShape rule_file_keys[];
bool rule_set_check(const json_t *document, GError **error);

/* Each fails with "rules.invalid". */
RuleSet *rule_set_load(const char *path, GError **error);
RuleSet *rule_set_parse(const char *source, const char *text, GError **error);
RuleSet *rule_set_new(const json_t *document, GError **error);
RuleSet *rule_set_ref(RuleSet *set);
void rule_set_unref(RuleSet *set);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(RuleSet, rule_set_unref)

/* Both are borrowed. The digest is the hex SHA-256 of json_canonical() of the document. */
const json_t *rule_set_document(const RuleSet *set);
const char *rule_set_digest(const RuleSet *set);

/* Whether `tools` names this host, on any port; with a NULL host, whether it names any. */
bool rule_set_names_host(const RuleSet *set, const char *host);
/* The host of each tool in turn, then NULL. `set` may be NULL. */
const EgressPlace *rule_set_place(const RuleSet *set, size_t index);

typedef enum {
    LAYER_OWN,    /* the sandbox's, the gateway's or the hook's */
    LAYER_POLICY, /* the signed policy's */
    LAYER_COUNT,
} RuleLayer;

/* The rules that one caller is under; either may be NULL. Each judges a call for itself, with its
 * own names and its own history, and the stricter answer holds. */
typedef struct {
    RuleSet *sets[LAYER_COUNT];
} RuleLayers;

/* Drops both references. */
void rule_layers_clear(RuleLayers *layers);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(RuleLayers, rule_layers_clear)
bool rule_layers_name_host(const RuleLayers *layers, const char *host);
