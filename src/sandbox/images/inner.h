/* inner.h - other images inside a running sandbox. They share its kernel and its network. */
#pragma once

#include "sandbox/sandbox.h"

/* The arguments of an exec that does, inside the image that `args` name, what they ask. */
json_t *inner_command(Sandbox *sandbox, const json_t *args, GError **error);
