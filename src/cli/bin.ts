// The command that npm installs.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { launch } from './launcher.js';

const locate = (name: string): string => join(__dirname, '..', name);

launch({ read: (name) => readFileSync(locate(name)), locate });
