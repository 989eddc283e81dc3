#pragma once

static_assert(MANYGPU_HAS_MFMA, "this must be built only for targets that have MFMA");
