// Installs the dependencies if they are missing or out of date.
import { execSync } from 'node:child_process';
import { statSync } from 'node:fs';

const modified = (file) => statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (modified('node_modules/.package-lock.json') < modified('package-lock.json') - 1000) {
  execSync('npm ci --include=dev --ignore-scripts', { stdio: 'inherit' });
}
