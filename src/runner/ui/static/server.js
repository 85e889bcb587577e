// Asks the server, with the token. Local storage keeps it for this port alone, and for bookmarks.

export class Refusal extends Error {
  constructor(response, text) {
    const isPage = response.headers.get("content-type")?.startsWith("text/html");
    const page = isPage ? parse(text) : null;
    super(page?.querySelector("#problem").textContent ?? text);
    this.page = page;
  }
}

export function parse(html) {
  return new DOMParser().parseFromString(html, "text/html");
}

/** Moves the token out of the address, unless the server has turned it down. */
export function keepToken() {
  const address = new URL(location);
  if (address.searchParams.has("token") && !document.querySelector("#locked")) {
    localStorage.token = address.searchParams.get("token");
  }
  address.searchParams.delete("token");
  if (location.search.includes("token=")) history.replaceState(history.state, "", address);
}

export async function ask(url, options = {}) {
  const headers = { Authorization: `Bearer ${localStorage.token ?? ""}` };
  let response, text;
  try {
    response = await fetch(url, { ...options, headers });
    text = await response.text();
  } catch {
    throw new Error("The server has gone, or can't be reached. This page keeps trying.");
  }
  if (!response.ok) throw new Refusal(response, text);
  return text;
}
