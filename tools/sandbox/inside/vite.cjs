// Vite and Vitest write their bundled settings to node_modules/.vite-temp, and crash if that is read-only.
// Told that it is forbidden instead, they use the project's folder.
const files = require("fs/promises");
const mkdir = files.mkdir;
files.mkdir = (path, ...rest) =>
  /\/node_modules\/\.vite-temp\/?$/.test(String(path))
    ? Promise.reject(Object.assign(new Error(`EACCES: ${path} is read-only`), { code: "EACCES" }))
    : mkdir(path, ...rest);
