// The entry of the single executable, which holds the built files as assets.
import { getRawAsset } from 'node:sea';
import { launch } from './launcher.js';

// Node leaves the command as it was typed here. As in the npm command, it must be a path that works from any folder.
process.argv[1] = process.execPath;

launch({ read: (name) => Buffer.from(getRawAsset(name) as ArrayBuffer), locate: (name) => `kubecred:${name}` });
