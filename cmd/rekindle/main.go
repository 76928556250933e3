// Command rekindle is the command line.
package main

func main() {}
