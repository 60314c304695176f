// The console's tests share one browser and one API, which crates/glacis/tests/binary/console.rs starts.

import "./customer.js";
import "./operator.js";
import "./visitor.js";
import "./work.js";
import "./finding.js";
import "./settings.js";
import "./words.js";
import "./coverage.js";
