#pragma once

// The texts of the files in page/, which the build embeds.

namespace platoon::launcher::report {

extern const char* const kPageHtml;
extern const char* const kPageStyle;
extern const char* const kPageScript;  // all the scripts, in order

}  // namespace platoon::launcher::report
