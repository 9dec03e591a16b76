/* sandbox.h - a handle on one sandbox, for code that works inside it. */
#pragma once

#include "sandbox/engine.h"
#include "sandbox/network.h"

typedef struct Sandbox Sandbox;

Sandbox *sandbox_find(Engine *engine, const char *name, GError **error);
Sandbox *sandbox_ref(Sandbox *sandbox);
void sandbox_unref(Sandbox *sandbox);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Sandbox, sandbox_unref)

/* These last as long as the handle. The folder is removed with the sandbox. */
const char *sandbox_name(const Sandbox *sandbox);
const char *sandbox_folder(const Sandbox *sandbox);
Network *sandbox_network(const Sandbox *sandbox);

/* A new reference. Waits out a rewind, and fails if the sandbox is not running. */
Channel *sandbox_channel(Sandbox *sandbox, GError **error);
/* The variables that its commands start with, as a new object. */
json_t *sandbox_environment(Sandbox *sandbox);
/* Whether /workspace holds a copy or a live share. */
bool sandbox_has_workspace(const Sandbox *sandbox);

/* Stores the sandbox's record, after a change to its network or ports. */
MUST_USE bool sandbox_save(Sandbox *sandbox, GError **error);
