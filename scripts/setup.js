// Makes a clone ready to run. The build is imported late, because it needs the dependencies.
import './install-dependencies.js';

await import('./build.js');
