// Answers what the pool's other processes and its clients ask over their sockets. See shm/wire.h.
#pragma once

#include "shm/control.h"

// Each serves one request, if there is one.
void requests_serve_client(client_id client);
void requests_serve_worker(worker_id worker);
void requests_serve_gateway(uint16_t unused);
void requests_serve_writer(uint16_t unused);

// For a client whose request was put off.
void requests_resume_client(client_id client);
