// All of Tenon's native API.
#pragma once

#include "tenon/engine.h"
#include "tenon/error.h"
#include "tenon/log.h"
