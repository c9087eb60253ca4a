// What the tab keeps across a reload. A browser that blocks cookies throws at any use of it.

// Servers under different prefixes of one host share the storage.
const item = (name) => `mynah-${name} ${new URL("../..", import.meta.url)}`;

export function read(name) {
  try {
    return sessionStorage.getItem(item(name));
  } catch {
    return null;
  }
}

/** Returns whether the browser kept it. */
export function write(name, text) {
  try {
    sessionStorage.setItem(item(name), text);
    return true;
  } catch {
    return false;
  }
}
