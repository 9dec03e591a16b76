/* url.h - where a URL leads, read as a browser reads it (the WHATWG URL Standard). No I/O. */
#pragma once

#include "base/reader.h"
#include "rules/truth.h"

#define URL_MAX_HOST_SIZE 1024

/* Whether it is http or https, to a public address or to a name that is not local by definition.
 * Unknown if a browser would refuse it, or if other clients would read another host in it. */
Truth url_is_public(Reader url);
/* Whether it is http or https to `wanted`: a name, *.DOMAIN, or a dotted IPv4 address. */
Truth url_has_host(Reader url, const char *wanted);
