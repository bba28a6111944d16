// Loaded before the command, to say what it used.
process.on('exit', () => process.stderr.write(JSON.stringify(process.resourceUsage())));
