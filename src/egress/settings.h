/* settings.h - a sandbox's "network" object, checked and parsed. It never changes once parsed.
 *
 * The daemon and the broker each parse the same JSON, which docs/broker.md describes. */
#pragma once

#include "egress/policy.h"
#include "egress/route.h"

#define EGRESS_SETTINGS_VERSION 1
#define EGRESS_MAX_SETTINGS_SIZE (2 << 20)
#define EGRESS_MIN_PLACEHOLDER 32
/* The secret that holds USER:PASSWORD for the proxy. No variable can have this name. */
#define EGRESS_PROXY_SECRET "proxy-credentials"

typedef struct {
    EgressPlace place; /* its port is 0 if there is no proxy */
    char **bypass;
    bool credentials;
} EgressProxy;

typedef struct {
    json_t *json;
    EgressPolicy *direct;    /* what the guest may reach without restriction */
    EgressPolicy *downloads; /* where it may only fetch */
    EgressPolicy *frames;    /* what it may connect to: those, and the intercepted upstreams */
    EgressPolicy *upstreams; /* what the broker may dial: those, and every other upstream */
    EgressRoute *routes;
    size_t route_count;
    EgressProxy proxy;
    const char *ca_certificates;                       /* trusted besides the system's, or NULL */
    const char *authority_certificate, *authority_key; /* PEM, or NULL */
} EgressSettings;

/* Keeps a reference to `json`, which must not change afterwards. */
EgressSettings *egress_settings_parse(json_t *json, GError **error);
EgressSettings *egress_settings_ref(EgressSettings *settings);
void egress_settings_unref(EgressSettings *settings);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EgressSettings, egress_settings_unref)

/* Whether the guest was given any server behind the MCP gateway. */
bool egress_settings_use_mcp(const EgressSettings *settings);
/* Whether the guest may reach nothing at all. */
bool egress_settings_sealed(const EgressSettings *settings);
/* Whether the broker will end any of the guest's TLS. */
bool egress_settings_need_authority(const EgressSettings *settings);
/* The names of the secrets that it uses, each once. Free with g_strfreev(). */
char **egress_settings_secrets(const EgressSettings *settings);

bool egress_is_placeholder(const char *text);
/* Whether a name, or an address as text, is reached through the proxy. */
bool egress_proxy_serves(const EgressProxy *proxy, const char *name);
