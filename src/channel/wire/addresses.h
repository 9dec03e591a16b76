/* addresses.h - the network that every guest sees. Snapshots hold these, so they never change. */
#pragma once

/* In host byte order, each with its text. */
#define ADDRESS_NETWORK 0xc6135800u
#define ADDRESS_NETMASK 0xffffff00u
#define ADDRESS_GATEWAY 0xc6135801u
#define ADDRESS_GATEWAY_TEXT "198.19.88.1"
#define ADDRESS_HOST 0xc6135802u
#define ADDRESS_HOST_TEXT "198.19.88.2"
#define ADDRESS_DNS 0xc6135803u
#define ADDRESS_DNS_TEXT "198.19.88.3"
#define ADDRESS_BROKER 0xc6135804u
#define ADDRESS_BROKER_TEXT "198.19.88.4"
#define ADDRESS_GUEST 0xc613580fu

#define ADDRESS_HOST_NAME "host.kosa8.internal"
#define ADDRESS_BROKER_NAME "broker.kosa8.internal"
#define ADDRESS_BROKER_PORT 80
#define ADDRESS_MTU 65520

/* Every host-side address has the one MAC. The guest knows it from boot, and never asks. */
#define ADDRESS_GUEST_MAC                                                                          \
    {                                                                                              \
        0x52, 0x54, 0x00, 0x6b, 0x38, 0x0f                                                         \
    }
#define ADDRESS_HOST_MAC                                                                           \
    {                                                                                              \
        0x52, 0x54, 0x00, 0x6b, 0x38, 0x01                                                         \
    }

#define GUEST_CERTIFICATE_BUNDLE "/etc/ssl/certs/ca-certificates.crt"
/* From here, update-ca-certificates puts them back whenever it makes the bundle anew. */
#define GUEST_OWN_CERTIFICATES "/usr/local/share/ca-certificates/kosa8.crt"
