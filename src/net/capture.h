/* capture.h - a pcap file of frames, which stops growing at its limit. */
#pragma once

#include "base/reader.h"

/* When zeroed, it records nothing. */
typedef struct {
    int fd;
    size_t room;
} Capture;

/* Takes `fd`. Carries on after whatever an earlier machine wrote there. */
void capture_start(Capture *capture, int fd, size_t limit);
void capture_frame(Capture *capture, Reader frame);
