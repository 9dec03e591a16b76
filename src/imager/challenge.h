/* challenge.h - a WWW-Authenticate header, as registries write it (RFC 9110 11.6.1). */
#pragma once

#include "base/json.h"

/* The first challenge, as an object: "scheme" and its parameters, with all names in lower case. */
json_t *challenge_parse(Reader header);
