// Starts the page. The server renders every view; these scripts keep it current and draw curves.
import { loadPlotly } from "./charts.js";
import "./controls.js";
import "./keys.js";
import { start } from "./navigation.js";

start();
// While the reader takes in the first view, so that the first chart needn't wait for it.
loadPlotly();
