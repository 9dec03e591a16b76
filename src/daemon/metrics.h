/* metrics.h - the daemon's counts, in Prometheus's text format. Any thread may call these. */
#pragma once

#include "daemon/route.h"

#define METRICS_PATH "/v1/metrics"

typedef enum {
    COUNT_TLS_ACCEPTED,
    COUNT_TLS_TURNED_AWAY,
    COUNT_UNIDENTIFIED,
    COUNT_KINDS,
} Count;

void metrics_count(Count count);
/* `status` is as in the audit log. */
void metrics_count_request(const Route *route, const char *status, int64_t microseconds);

Handler serve_metrics;
