/* confinement.h - what kosa8-image may do once it has its job. */
#pragma once

#include "base/error.h"

/* It opens no file and no socket, unless it `dials`: then it reads what names and TLS need. */
MUST_USE bool imager_confine(bool dials, GError **error);
