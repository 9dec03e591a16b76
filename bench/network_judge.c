/* network_judge - prints how many frames of each kind the guard alone judges in a second. */
#include <stdio.h>

#include "net/guard.h"

#define RULES 32
#define FRAMES 512
#define ROUNDS 10000
#define SEGMENT_SIZE 1460

typedef struct {
    uint8_t bytes[FRAMES][COMPOSE_OVERHEAD + SEGMENT_SIZE];
    Reader frames[FRAMES];
} Traffic;

static void fill(Traffic *traffic, uint32_t network, uint8_t flags, size_t payload_size)
{
    static const uint8_t payload[SEGMENT_SIZE];
    for (uint32_t i = 0; i < FRAMES; i++) {
        Writer w = writer_into(traffic->bytes[i], sizeof traffic->bytes[i]);
        compose_tcp(&w, &(Segment){ .from = { EGRESS_GUEST, (uint16_t)(32768 + i * 14) },
                                    .to = { network + i % RULES, 443 },
                                    .flags = flags,
                                    .payload = reader_of(payload, payload_size) });
        traffic->frames[i] = reader_of(w.bytes, w.size);
    }
}

static double rate(const Guard *guard, const Traffic *traffic, GuardAction expected)
{
    Judgement judgement;
    int64_t start = g_get_monotonic_time();
    for (size_t i = 0; i < (size_t)FRAMES * ROUNDS; i++)
        if (guard_judge(guard, traffic->frames[i % FRAMES], &judgement) != expected)
            g_error("frame %zu was misjudged", i);
    return (double)FRAMES * ROUNDS * G_USEC_PER_SEC / (double)(g_get_monotonic_time() - start);
}

int main(void)
{
    const uint32_t allowed = EGRESS_ADDRESS(192, 0, 2, 1), denied = EGRESS_ADDRESS(198, 51, 100, 1);
    g_autoptr(Guard) guard = guard_new();
    g_auto(GStrv) rules = g_new0(char *, RULES + 1);
    for (uint32_t i = 0; i < RULES; i++) {
        rules[i] = g_strdup_printf("host%u.example.test", i);
        egress_names_bind(guard->names, rules[i], allowed + i);
    }
    guard_set_policy(guard, egress_policy_new("deny", (const char *const *)rules, NULL));

    g_autofree Traffic *traffic = g_new(Traffic, 1);
    fill(traffic, denied, SEGMENT_SYN, 0);
    printf("denied %.0f\n", rate(guard, traffic, GUARD_DENY));
    fill(traffic, allowed, SEGMENT_SYN, 0);
    printf("admitted %.0f\n", rate(guard, traffic, GUARD_OPEN));
    for (size_t i = 0; i < FRAMES; i++) {
        Judgement judgement;
        guard_judge(guard, traffic->frames[i], &judgement);
        flows_add(&guard->flows, &judgement.packet)->state = FLOW_OPEN;
    }
    fill(traffic, allowed, SEGMENT_ACK, SEGMENT_SIZE);
    printf("established %.0f\n", rate(guard, traffic, GUARD_PASS));
    return 0;
}
