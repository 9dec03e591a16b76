/* capture.h - a bounded pcap of a sandbox's frames. */
#pragma once

#include "daemon/request.h"

/* POST .../capture: starts a new one, which lasts as long as the sandbox's present machine. */
Operation sandbox_start_capture;
/* GET .../capture: the file so far. */
Handler handle_get_capture;
