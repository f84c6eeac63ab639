// Two uses of govmomi, VMware's Go library.
//
//	govmomi serve CERTIFICATE KEY   runs its vCenter simulator, and prints what is in it as one line of JSON
//	govmomi drive URL VM            takes a volume through its life with its client, and prints the volume's ID
package main

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"log"
	"net/url"
	"os"

	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/cns"
	_ "github.com/vmware/govmomi/cns/simulator"
	cnstypes "github.com/vmware/govmomi/cns/types"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/pbm"
	_ "github.com/vmware/govmomi/pbm/simulator"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vapi/rest"
	_ "github.com/vmware/govmomi/vapi/simulator"
	"github.com/vmware/govmomi/vapi/tags"
	"github.com/vmware/govmomi/vim25/methods"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"
	"github.com/vmware/govmomi/vslm"
)

var ctx = context.Background()

func main() {
	log.SetFlags(log.Lshortfile)
	if os.Args[1] == "serve" {
		serve(os.Args[2], os.Args[3])
	} else {
		drive(os.Args[2], os.Args[3])
	}
}

func check(err error) {
	if err != nil {
		_ = log.Output(2, err.Error())
		os.Exit(1)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		_ = log.Output(2, err.Error())
		os.Exit(1)
	}
	return value
}

func serve(certificate, key string) {
	model := simulator.VPX()
	check(model.Create())
	model.Service.TLS = &tls.Config{Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(certificate, key))}}
	model.Service.Listen = &url.URL{Host: "127.0.0.1:0"}
	model.Service.RegisterEndpoints = true
	server := model.Service.NewServer()
	client := must(govmomi.NewClient(ctx, server.URL, true))
	vm := simulator.Map.Any("VirtualMachine").(*simulator.VirtualMachine)
	datastore := simulator.Map.Any("Datastore").(*simulator.Datastore)
	// All its hosts use the datastore, which lists only one of them.
	datastore.Host[0].Key = *vm.Runtime.Host

	session := rest.NewClient(client.Client)
	check(session.Login(ctx, server.URL.User))
	tagging := tags.NewManager(session)
	category := must(tagging.CreateCategory(ctx, &tags.Category{Name: "zone"}))
	tag := must(tagging.CreateTag(ctx, &tags.Tag{Name: "north", CategoryID: category}))
	check(tagging.AttachTag(ctx, tag, simulator.Map.Any("Datacenter")))

	// Its CNS makes no disks and changes no VM, so these are made the older way.
	disks := vslm.NewObjectManager(client.Client)
	newDisk := func(name string) types.VStorageObjectConfigInfo {
		backing := types.VslmCreateSpecBackingSpec{Datastore: datastore.Self}
		task := must(disks.CreateDisk(ctx, types.VslmCreateSpec{
			Name: name, CapacityInMB: 1024, KeepAfterDeleteVm: types.NewBool(true),
			BackingSpec: &types.VslmCreateSpecDiskFileBackingSpec{VslmCreateSpecBackingSpec: backing},
		}))
		return must(task.WaitForResult(ctx, nil)).Result.(types.VStorageObject).Config
	}
	free, held := newDisk("free"), newDisk("held")
	check(must(disks.CreateSnapshot(ctx, datastore, free.Id.Id, "snapshot-1")).Wait(ctx))
	device := object.VirtualDeviceList(vm.Config.Hardware.Device).SelectByType((*types.VirtualDisk)(nil))[0].(*types.VirtualDisk)
	device.VDiskId = &held.Id
	device.Backing.(*types.VirtualDiskFlatVer2BackingInfo).Uuid = "6000C291-1111-2222-3333-444444444444"

	check(json.NewEncoder(os.Stdout).Encode(map[string]string{
		"host": server.URL.Host, "thumbprint": soap.ThumbprintSHA1(server.Certificate()), "vm": vm.Config.Uuid,
		"free": free.Id.Id, "held": held.Id.Id, "path": free.Backing.(*types.BaseConfigInfoDiskFileBackingInfo).FilePath,
	}))
	select {}
}

func drive(address, vmReference string) {
	client := must(govmomi.NewClient(ctx, must(url.Parse(address)), true))
	volumes := must(cns.NewClient(ctx, client.Client))
	vm := types.ManagedObjectReference{Type: "VirtualMachine", Value: vmReference}
	datastore := types.ManagedObjectReference{Type: "Datastore", Value: "datastore-1"}

	read := func(of types.ManagedObjectReference, property string, into interface{}) {
		reply := must(methods.RetrievePropertiesEx(ctx, client, &types.RetrievePropertiesEx{
			This: client.ServiceContent.PropertyCollector,
			SpecSet: []types.PropertyFilterSpec{{
				PropSet:   []types.PropertySpec{{Type: of.Type, PathSet: []string{property}}},
				ObjectSet: []types.ObjectSpec{{Obj: of}},
			}},
		}))
		check(mo.LoadObjectContent(reply.Returnval.Objects, into))
	}
	result := func(task *object.Task, err error) *cnstypes.CnsVolumeOperationResult {
		check(err)
		for {
			var now mo.Task
			if read(task.Reference(), "info", &now); now.Info.State == types.TaskInfoStateSuccess {
				return must(cns.GetTaskResult(ctx, &now.Info)).GetCnsVolumeOperationResult()
			}
		}
	}
	expect := func(holds bool, what string) {
		if !holds {
			log.Fatal("expected ", what)
		}
	}

	policy := must(must(pbm.NewClient(ctx, client.Client)).ProfileIDByName(ctx, "Silver"))
	cluster := cnstypes.CnsContainerCluster{ClusterType: "KUBERNETES", ClusterId: "go", VSphereUser: "hawser@vsphere.local"}
	size := cnstypes.CnsBackingObjectDetails{CapacityInMb: 1024}
	id := result(volumes.CreateVolume(ctx, []cnstypes.CnsVolumeCreateSpec{{
		Name: "driven", VolumeType: "BLOCK", Datastores: []types.ManagedObjectReference{datastore},
		Metadata:             cnstypes.CnsVolumeMetadata{ContainerCluster: cluster},
		BackingObjectDetails: &cnstypes.CnsBlockBackingDetails{CnsBackingObjectDetails: size},
		Profile:              []types.BaseVirtualMachineProfileSpec{&types.VirtualMachineDefinedProfileSpec{ProfileId: policy}},
	}})).VolumeId

	pair := []cnstypes.CnsVolumeAttachDetachSpec{{VolumeId: id, Vm: vm}}
	expect(result(volumes.AttachVolume(ctx, pair)).Fault == nil, "an attach")
	_, isInUse := result(volumes.AttachVolume(ctx, pair)).Fault.Fault.(*types.ResourceInUse)
	expect(isInUse, "ResourceInUse")
	var machine mo.VirtualMachine
	read(vm, "config.hardware.device", &machine)
	devices := machine.Config.Hardware.Device
	expect(devices[len(devices)-1].(*types.VirtualDisk).VDiskId.Id == id.Id, "the disk on the VM")

	expect(result(volumes.ExtendVolume(ctx, []cnstypes.CnsVolumeExtendSpec{{VolumeId: id, CapacityInMb: 2048}})).Fault == nil, "growth")
	listed := must(volumes.QueryVolume(ctx, cnstypes.CnsQueryFilter{Names: []string{"driven"}})).Volumes
	expect(listed[0].BackingObjectDetails.GetCnsBackingObjectDetails().CapacityInMb == 2048, "the new size")
	disk := must(vslm.NewObjectManager(client.Client).Retrieve(ctx, datastore, id.Id))
	expect(*disk.Config.KeepAfterDeleteVm, "keepAfterDeleteVm")
	expect(result(volumes.DetachVolume(ctx, pair)).Fault == nil, "a detach")
	expect(result(volumes.DeleteVolume(ctx, []cnstypes.CnsVolumeId{id}, false)).Fault == nil, "its removal from CNS")
	fmt.Println(id.Id)
}
