// Starts the page. The server renders every view; these scripts keep it current and draw curves.
import "./controls.js";
import "./keys.js";
import { start } from "./navigation.js";

start();
